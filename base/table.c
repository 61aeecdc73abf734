#include "base/table.h"

#include <search.h>
#include <stdlib.h>

/* A balanced tree, so that no choice of keys can make it slow. */
typedef struct item {
  xlagpu_span key;
  size_t value;
} item;

static int compare(const void *left_item, const void *right_item) {
  xlagpu_span left = ((const item *)left_item)->key, right = ((const item *)right_item)->key;
  if (left.size != right.size) return left.size < right.size ? -1 : 1;
  return left.size ? memcmp(left.data, right.data, left.size) : 0;
}

size_t xlagpu_table_get(const xlagpu_table *table, xlagpu_span key) {
  item **found = tfind(&(item){.key = key}, &table->root, compare);
  return found ? (*found)->value : XLAGPU_ABSENT;
}

size_t *xlagpu_table_slot(xlagpu_table *table, xlagpu_span key) {
  item *fresh = malloc(sizeof *fresh);
  if (!fresh) return NULL;
  *fresh = (item){key, XLAGPU_ABSENT};
  item **found = tsearch(fresh, &table->root, compare);
  item *kept = found ? *found : NULL;
  if (kept != fresh) free(fresh);
  return kept ? &kept->value : NULL;  // NOLINT(clang-analyzer-unix.Malloc): the tree owns it.
}

xlagpu_error *xlagpu_table_set(xlagpu_table *table, xlagpu_span key, size_t value) {
  size_t *slot = xlagpu_table_slot(table, key);
  if (slot) *slot = value;
  return slot ? NULL : xlagpu_error_out_of_memory();
}

void xlagpu_table_release(xlagpu_table *table) {
  tdestroy(table->root, free);
  table->root = NULL;
}
