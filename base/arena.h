/* Memory that is released all at once. A zeroed arena is empty and ready. */
#ifndef XLAGPU_BASE_ARENA_H
#define XLAGPU_BASE_ARENA_H

#include <stddef.h>

typedef struct xlagpu_arena {
  struct xlagpu_arena_block *blocks;
  char *next;
  size_t room;
} xlagpu_arena;

/* Zeroed, and aligned for any type. NULL means out of memory, even when `count` is 0. */
void *xlagpu_arena_allocate(xlagpu_arena *arena, size_t count, size_t element_size);
#define XLAGPU_ARENA_NEW(arena, type, count) \
  ((type *)xlagpu_arena_allocate(arena, count, sizeof(type)))

/* A copy with a NUL after it, so it serves for strings too. */
void *xlagpu_arena_copy(xlagpu_arena *arena, const void *bytes, size_t size);

/* Returns `items`, moved if need be, with room for one more than its `count` elements. The array
 * must have come from this function alone, starting at NULL and growing one element at a time. */
void *xlagpu_arena_grow(xlagpu_arena *arena, void *items, size_t count, size_t element_size);

void xlagpu_arena_release(xlagpu_arena *arena);

#endif
