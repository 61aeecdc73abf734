/* The variables that steer conditional nodes. A top-level graph holds those of its bodies too. */
#ifndef EMULATOR_CONDITION_H
#define EMULATOR_CONDITION_H

#include <stdbool.h>

#include "emulator/array.h"

typedef struct condition {
  CUgraphConditionalHandle handle; /* Its low half is its index in the table. */
  CUgraph graph;
  CUcontext context;
  bool has_node, has_default;
  uint32_t default_value;
  /* While the graph runs. A kernel's threads may all write these at once. */
  _Atomic bool has_value;
  _Atomic uint32_t value;
} condition;

typedef ARRAY_OF(condition) condition_table;

/* NULL if `table` is, or if it lacks the handle. */
static inline condition *condition_find(const condition_table *table, uint64_t handle) {
  const uint32_t index = (uint32_t)handle;
  if (!table || index >= table->count || table->items[index].handle != handle) return NULL;
  return &table->items[index];
}

#endif
