#include "base/transpose.h"

#include <string.h>

/* Strides are in bytes. */
typedef struct axis {
  size_t size, to_stride, from_stride;
} axis;

enum {
  AXIS_LIMIT = 64, /* Each axis that we keep at least doubles the element count. */
  TILE = 64,
  NARROW = 8, /* The widest element that is worth tiling. */
};

static size_t tile_end(size_t start, size_t size) {
  return size - start < TILE ? size : start + TILE;
}

/* `columns` is contiguous in `to`, and `rows` in `from`. Going through a tile lets both be touched
 * in whole cache lines. */
__attribute__((always_inline)) static inline void copy_tiles(char *to, const char *from, axis rows,
                                                             axis columns, size_t size) {
  char tile[TILE][TILE * NARROW + TILE]; /* The padding spreads its rows over the cache. */
  for (size_t top = 0; top < rows.size; top += TILE) {
    for (size_t left = 0; left < columns.size; left += TILE) {
      size_t bottom = tile_end(top, rows.size), right = tile_end(left, columns.size);
      for (size_t column = left; column < right; column++) {
        for (size_t row = top; row < bottom; row++) {
          memcpy(tile[row - top] + (column - left) * size,
                 from + column * columns.from_stride + row * size, size);
        }
      }
      for (size_t row = top; row < bottom; row++) {
        memcpy(to + row * rows.to_stride + left * size, tile[row - top], (right - left) * size);
      }
    }
  }
}

static void copy_runs(char *to, const char *from, axis rows, axis columns, size_t size) {
  for (size_t row = 0; row < rows.size; row++) {
    for (size_t column = 0; column < columns.size; column++) {
      memcpy(to + row * rows.to_stride + column * size,
             from + column * columns.from_stride + row * size, size);
    }
  }
}

static void copy_axes(char *to, const char *from, const axis *axes, size_t count, size_t size) {
  if (count > 2) {
    axis outer = axes[count - 1];
    for (size_t i = 0; i < outer.size; i++) {
      copy_axes(to + i * outer.to_stride, from + i * outer.from_stride, axes, count - 1, size);
    }
    return;
  }
  switch (size) { /* A constant size turns each memcpy into one move. */
    case 1: copy_tiles(to, from, axes[1], axes[0], 1); break;
    case 2: copy_tiles(to, from, axes[1], axes[0], 2); break;
    case 4: copy_tiles(to, from, axes[1], axes[0], 4); break;
    case 8: copy_tiles(to, from, axes[1], axes[0], 8); break;
    default: copy_runs(to, from, axes[1], axes[0], size); break;
  }
}

static void swap(axis *a, axis *b) {
  axis first = *a;
  *a = *b;
  *b = first;
}

void xlagpu_transpose(void *to, const void *from, size_t element_size, size_t rank,
                      const int64_t *dimensions, const int64_t *minor_to_major, bool from_c_order) {
  axis axes[AXIS_LIMIT];
  size_t count = 0, stride = element_size;
  for (size_t i = 0; i < rank; i++) {
    size_t size = (size_t)dimensions[minor_to_major[i]], c_stride = element_size;
    if (size == 1) continue;
    for (size_t j = (size_t)minor_to_major[i] + 1; j < rank; j++) c_stride *= (size_t)dimensions[j];
    if (!count && c_stride == stride) { /* Contiguous in both orders: one wider element. */
      stride *= size;
      continue;
    }
    axes[count++] = from_c_order ? (axis){size, stride, c_stride} : (axis){size, c_stride, stride};
    stride *= size;
  }
  if (count < 2) {
    memcpy(to, from, stride);
    return;
  }
  size_t run = from_c_order ? axes[0].to_stride : axes[0].from_stride;
  for (size_t i = 0; i < count; i++) {
    if (axes[i].to_stride == run) swap(&axes[0], &axes[i]);
  }
  for (size_t i = 1; i < count; i++) {
    if (axes[i].from_stride == run) swap(&axes[1], &axes[i]);
  }
  copy_axes(to, from, axes, count, run);
}
