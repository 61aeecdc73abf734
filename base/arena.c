#include "base/arena.h"

#include <stdalign.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct xlagpu_arena_block {
  struct xlagpu_arena_block *previous;
  max_align_t bytes[];
} block;

/* Under AddressSanitizer each allocation is a block of its own, so that overruns are seen. */
#ifdef __SANITIZE_ADDRESS__
enum { SHARED_BLOCK_SIZE = 0 };
#else
enum { SHARED_BLOCK_SIZE = 16384 };
#endif

static char *add_block(xlagpu_arena *arena, size_t size) {
  block *added = calloc(1, sizeof *added + size);
  if (!added) return NULL;
  added->previous = arena->blocks;
  arena->blocks = added;
  return (char *)added->bytes;
}

void *xlagpu_arena_allocate(xlagpu_arena *arena, size_t count, size_t element_size) {
  size_t size;
  if (__builtin_mul_overflow(count, element_size, &size) || size > PTRDIFF_MAX / 2) return NULL;
  if (size + 1 > SHARED_BLOCK_SIZE / 4) return add_block(arena, size);
  size = (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
  if (size >= arena->room) {
    char *fresh = add_block(arena, SHARED_BLOCK_SIZE);
    if (!fresh) return NULL;
    arena->next = fresh;
    arena->room = SHARED_BLOCK_SIZE;
  }
  arena->next += size;
  arena->room -= size;
  return arena->next - size;
}

void *xlagpu_arena_copy(xlagpu_arena *arena, const void *bytes, size_t size) {
  void *copy = xlagpu_arena_allocate(arena, size + 1, 1);
  return copy && size ? memcpy(copy, bytes, size) : copy;
}

void *xlagpu_arena_grow(xlagpu_arena *arena, void *items, size_t count, size_t element_size) {
  bool is_full = (count & (count - 1)) == 0; /* Capacities are the powers of two. */
  if (!is_full) return items;
  void *moved = xlagpu_arena_allocate(arena, count ? 2 * count : 1, element_size);
  return moved && count ? memcpy(moved, items, count * element_size) : moved;
}

void xlagpu_arena_release(xlagpu_arena *arena) {
  for (block *current = arena->blocks, *previous; current; current = previous) {
    previous = current->previous;
    free(current);
  }
  *arena = (xlagpu_arena){0};
}
