/* Handles. A handle is a number that names an object, never a pointer to it, so one that is stale
 * or made up is simply not found. */
#ifndef EMULATOR_OBJECT_H
#define EMULATOR_OBJECT_H

#include <stdbool.h>

#include "driver_api/types.h"

typedef enum object_kind {
  OBJECT_CONTEXT,
  OBJECT_ALLOCATION,
  OBJECT_MODULE,
  OBJECT_FUNCTION,
  OBJECT_STREAM,
  OBJECT_EVENT,
  OBJECT_GRAPH,
  OBJECT_GRAPH_NODE,
  OBJECT_GRAPH_EXEC,
} object_kind;

typedef struct context context;

/* The first member of every struct that has a handle. */
typedef struct object {
  void *handle;
  object_kind kind;
  bool is_callers; /* The caller has to release it, so it counts as live. */
  context *context;
  void (*destroy)(void *self); /* If set, it goes when its context does. */
} object;

/* Returns `size` bytes that start with `header` under a new handle and are otherwise zero, or NULL
 * if memory ran out. */
void *object_create(size_t size, object header);
/* Takes NULL, and also a heap object that never had a handle. */
void object_free(void *self);

/* NULL unless `handle` names a live object of this kind. */
void *object_find(const void *handle, object_kind kind);

void object_destroy_all_in(const context *owner);

/* Evaluates to `result`, having explained that a handle was not found. */
#define REFUSE_HANDLE(result, handle, what)                                                   \
  REFUSE(result, "%p is not a live " what ": it was destroyed, or this driver never made it", \
         (const void *)(handle))

#endif
