#include "runtime/transpose.h"

#include <string.h>

/* Strides are in bytes. */
typedef struct axis {
  size_t size, to_stride, from_stride;
} axis;

enum {
  AXIS_LIMIT = 64, /* Each axis that we keep at least doubles the element count. */
  TILE = 16,       /* A tile's cache lines stay in L1 even at power-of-two strides. */
};

static size_t tile_end(size_t start, size_t size) {
  return size - start < TILE ? size : start + TILE;
}

/* `columns` is contiguous in `to`, and `rows` in `from`. */
static inline void copy_plane(char *to, const char *from, axis rows, axis columns, size_t size) {
  for (size_t first_row = 0; first_row < rows.size; first_row += TILE) {
    for (size_t first_column = 0; first_column < columns.size; first_column += TILE) {
      size_t row_end = tile_end(first_row, rows.size);
      size_t column_end = tile_end(first_column, columns.size);
      for (size_t row = first_row; row < row_end; row++) {
        for (size_t column = first_column; column < column_end; column++) {
          memcpy(to + row * rows.to_stride + column * size,
                 from + row * size + column * columns.from_stride, size);
        }
      }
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
    case 1: copy_plane(to, from, axes[1], axes[0], 1); break;
    case 2: copy_plane(to, from, axes[1], axes[0], 2); break;
    case 4: copy_plane(to, from, axes[1], axes[0], 4); break;
    case 8: copy_plane(to, from, axes[1], axes[0], 8); break;
    default: copy_plane(to, from, axes[1], axes[0], size); break;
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
