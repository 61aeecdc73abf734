#include "array_set.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

array_set array_set_create(array_list list) {
  return (array_set){.list = list, .arrays = allocate(list.count, sizeof(host_array))};
}

void array_set_destroy(array_set *set) {
  host_arrays_destroy(set->arrays, set->list.count);
  source_close(&set->source);
}

/* Which entry of the source goes to which array. */
typedef struct pairing {
  const array_set *set;
  source_entry **entries; /* For each array, or NULL. */
  bool *guessed;          /* For each array: its entry left out the argument's name. */
  size_t paired_count;
  size_t unused_count;
  phrase unused_keys;
} pairing;

static void leave_unused(pairing *pairs, const source_entry *entry) {
  phrase_append(&pairs->unused_keys, "%s%s", pairs->unused_count++ ? ", " : "", entry->key);
}

static bool pair(pairing *pairs, source_entry *entry, size_t index) {
  if (pairs->entries[index]) {
    return FAIL("both %s and %s stand for %s", pairs->entries[index]->label, entry->label,
                describe_array(&pairs->set->list, index).text);
  }
  pairs->entries[index] = entry;
  pairs->paired_count++;
  return true;
}

static bool pair_by_position(pairing *pairs, source_entry *entry, size_t position) {
  const array_list *list = &pairs->set->list;
  if (position < list->count) return pair(pairs, entry, position);
  return FAIL("%s stands for %s %zu, but the program has %zu %s%s, numbered from 0%s", entry->label,
              list->role, position, list->count, list->role, plural(list->count),
              *list->role == 'i' ? " (JAX leaves out arguments that are not used)" : "");
}

static bool pair_by_name(pairing *pairs, source_entry *entry, name_match match) {
  const array_list *list = &pairs->set->list;
  if (match.other_index == SIZE_MAX) return pair(pairs, entry, match.index);
  return FAIL("%s could be %s or %s; name it by its number", entry->label,
              describe_array(list, match.index).text, describe_array(list, match.other_index).text);
}

static bool is_settled(const pairing *pairs, size_t index) {
  return index == SIZE_MAX || (pairs->entries[index] && !pairs->guessed[index]);
}

static bool pair_entries(pairing *pairs, const name_table *names) {
  const array_source *source = &pairs->set->source;
  if (!source->is_folder && source->entry_count == 1 && pairs->set->list.count == 1) {
    return pair(pairs, source->entries, 0);
  }
  /* A key without its argument's name may be a coincidence, so those wait for the second round
   * and fill only what is still open. */
  for (int round = 0; round < 2; round++) {
    for (size_t i = 0; i < source->entry_count; i++) {
      source_entry *entry = &source->entries[i];
      size_t position = key_position(entry->key);
      if (position != SIZE_MAX) {
        if (round == 0 && !pair_by_position(pairs, entry, position)) return false;
        continue;
      }
      name_match match = name_table_find(names, entry->key);
      bool guess = match.how == SPELLING_ROOTLESS;
      if (guess != (round == 1)) continue;
      if (guess && is_settled(pairs, match.index) && is_settled(pairs, match.other_index)) {
        leave_unused(pairs, entry);
        continue;
      }
      if (!pair_by_name(pairs, entry, match)) return false;
      pairs->guessed[match.index] = guess;
    }
  }
  return true;
}

static bool report_missing(const pairing *pairs) {
  const array_list *list = &pairs->set->list;
  size_t index = 0;
  while (pairs->entries[index]) index++;
  return FAIL(
      "%s has nothing for %s, %s: found %zu of the program's %zu %s%s%s%s", pairs->set->source.path,
      describe_array(list, index).text, describe_declared_shape(&list->infos[index]).text,
      pairs->paired_count, list->count, list->role, plural(list->count),
      pairs->unused_count ? ", and these names that match none: " : "", pairs->unused_keys.text);
}

static bool read_array(array_set *set, source_entry *entry, size_t index) {
  stored_array stored = {0};
  /* A 64-bit array is twice the size of the one that it becomes. */
  size_t wanted_size = 2 * set->list.infos[index].host_size;
  bool ok = set->source.read(&set->source, entry, wanted_size, &stored) &&
            stored_array_convert(&stored, entry->label, &set->list, index, &set->arrays[index]);
  storage_release(&stored.owner);
  return ok;
}

static bool read_arrays(array_set *set, const name_table *names, bool partial) {
  size_t count = set->list.count;
  pairing pairs = {.set = set,
                   .entries = allocate(count, sizeof(source_entry *)),
                   .guessed = allocate(count, sizeof(bool))};
  bool ok = pair_entries(&pairs, names);
  /* A source that has arrays and gives none is a mistake, even if the rest may be random. */
  bool may_lack = partial && (pairs.paired_count || !pairs.unused_count);
  if (ok && pairs.paired_count < count && !may_lack) ok = report_missing(&pairs);
  for (size_t i = 0; ok && i < count; i++) {
    if (pairs.entries[i]) ok = read_array(set, pairs.entries[i], i);
  }
  if (ok && pairs.unused_count) {
    print_message("ignoring names in %s that match no %s: %s", set->source.path, set->list.role,
                  pairs.unused_keys.text);
  }
  free(pairs.entries);
  free(pairs.guessed);
  return ok;
}

bool array_set_read(array_set *set, const char *path, bool partial) {
  /* Git and archives drop empty folders, so one that has nothing to hold may be absent. */
  if (!set->list.count && access(path, F_OK) != 0 && errno == ENOENT) return true;
  name_table names = name_table_create(&set->list);
  bool ok = source_open(&set->source, path, &names) && read_arrays(set, &names, partial);
  name_table_destroy(&names);
  return ok;
}

bool array_set_read_samples(array_set *set, const char *export_path, const char *folder) {
  if (!source_open_samples(&set->source, export_path, folder)) return false;
  if (set->list.count && !set->source.entry_count) {
    return FAIL("%s was exported without sample %ss", export_path, set->list.role);
  }
  name_table names = name_table_create(&set->list);
  bool ok = read_arrays(set, &names, false);
  name_table_destroy(&names);
  return ok;
}
