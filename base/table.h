/* A map from bytes to a number. A zeroed table is empty and ready. */
#ifndef XLAGPU_BASE_TABLE_H
#define XLAGPU_BASE_TABLE_H

#include "base/error.h"
#include "base/span.h"

#define XLAGPU_ABSENT SIZE_MAX

typedef struct xlagpu_table {
  void *root;
} xlagpu_table;

/* The value of `key`, or XLAGPU_ABSENT. */
size_t xlagpu_table_get(const xlagpu_table *table, xlagpu_span key);

/* The place of `key`'s value, which starts as XLAGPU_ABSENT; NULL if out of memory. The key's bytes
 * must outlive the table. */
size_t *xlagpu_table_slot(xlagpu_table *table, xlagpu_span key);

XLAGPU_CHECKED xlagpu_error *xlagpu_table_set(xlagpu_table *table, xlagpu_span key, size_t value);

void xlagpu_table_release(xlagpu_table *table);

#endif
