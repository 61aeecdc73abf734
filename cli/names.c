#include "names.h"

#include <stdlib.h>
#include <string.h>

#define PATH_SEPARATORS "[]'\"./\\:"

/* The words of `name`, joined by slashes. */
static char *respell(const char *name, spelling how) {
  char *text = format_text("%s", name);
  if (how == SPELLING_EXACT) return text;
  const char *separators = how == SPELLING_PATH ? PATH_SEPARATORS : PATH_SEPARATORS "_- ";
  char *end = text;
  for (name += strspn(name, separators); *name; name += strspn(name, separators)) {
    size_t length = strcspn(name, separators);
    if (end > text) *end++ = '/';
    end = mempcpy(end, name, length);
    name += length;
  }
  *end = '\0';
  return text;
}

static int compare_names(const void *left, const void *right) {
  const spelled_name *a = left, *b = right;
  int order = strcmp(a->text, b->text);
  return order ? order : (a->index > b->index) - (a->index < b->index);
}

name_table name_table_create(const array_list *list) {
  name_table table = {.count = list->count};
  for (spelling how = 0; how < SPELLING_COUNT; how++) {
    table.sorted[how] = allocate(list->count, sizeof(spelled_name));
    for (size_t i = 0; i < list->count; i++) {
      const char *name = list->infos[i].name;
      if (how == SPELLING_ROOTLESS) name += strcspn(name, PATH_SEPARATORS);
      table.sorted[how][i] = (spelled_name){respell(name, how), i};
    }
    qsort(table.sorted[how], list->count, sizeof(spelled_name), compare_names);
  }
  return table;
}

void name_table_destroy(name_table *table) {
  for (spelling how = 0; how < SPELLING_COUNT; how++) {
    for (size_t i = 0; i < table->count; i++) free(table->sorted[how][i].text);
    free(table->sorted[how]);
  }
}

/* Where the first name that does not sort before `text` is. */
static size_t lower_bound(const name_table *table, spelling how, const char *text) {
  size_t low = 0;
  for (size_t high = table->count; low < high;) {
    size_t middle = low + (high - low) / 2;
    if (strcmp(table->sorted[how][middle].text, text) < 0) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

static size_t index_if_equal(const name_table *table, spelling how, size_t at, const char *text) {
  bool equal = *text && at < table->count && !strcmp(table->sorted[how][at].text, text);
  return equal ? table->sorted[how][at].index : SIZE_MAX;
}

name_match name_table_find(const name_table *table, const char *key) {
  name_match match = {SIZE_MAX, SIZE_MAX, SPELLING_EXACT};
  for (spelling how = 0; how < SPELLING_COUNT && match.index == SIZE_MAX; how++) {
    char *text = respell(key, how);
    size_t at = lower_bound(table, how, text);
    match = (name_match){index_if_equal(table, how, at, text),
                         index_if_equal(table, how, at + 1, text), how};
    free(text);
  }
  return match;
}

bool name_table_has_prefix(const name_table *table, const char *folder) {
  /* A folder named "_" adds no word, so a link to its parent would be followed for ever. */
  const char *slash = strrchr(folder, '/');
  char *last_words = respell(slash ? slash + 1 : folder, SPELLING_FLAT);
  char *words = respell(folder, SPELLING_FLAT);
  char *prefix = format_text("%s/", words);
  bool found = false;
  for (spelling how = SPELLING_FLAT; how < SPELLING_COUNT && *last_words; how++) {
    size_t at = lower_bound(table, how, prefix);
    found |= at < table->count && !strncmp(table->sorted[how][at].text, prefix, strlen(prefix));
  }
  free(prefix);
  free(words);
  free(last_words);
  return found;
}

size_t key_position(const char *key) {
  if (!strncmp(key, "arr_", 4)) key += 4;
  if (!*key || key[strspn(key, "0123456789")]) return SIZE_MAX;
  return strtoull(key, NULL, 10);
}
