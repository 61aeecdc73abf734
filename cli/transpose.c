#include "transpose.h"

#include <string.h>

enum { TILE = 64, LARGEST_ELEMENT = 16 };

/* The first and last axes of an array, for one position on the axes between them. */
typedef struct plane {
  size_t rows;
  size_t columns;
  size_t count; /* Positions on the other axes. */
} plane;

/* Goes through a small tile, so that both arrays are touched in runs of whole cache lines. */
static inline void copy_plane(unsigned char *restrict to, const unsigned char *restrict from,
                              plane shape, size_t size) {
  unsigned char tile[TILE * TILE * LARGEST_ELEMENT];
  size_t row_stride = shape.count * shape.columns;
  size_t column_stride = shape.count * shape.rows;
  for (size_t top = 0; top < shape.rows; top += TILE) {
    size_t bottom = top + TILE < shape.rows ? top + TILE : shape.rows;
    for (size_t left = 0; left < shape.columns; left += TILE) {
      size_t right = left + TILE < shape.columns ? left + TILE : shape.columns;
      for (size_t column = left; column < right; column++) {
        for (size_t row = top; row < bottom; row++) {
          memcpy(tile + ((row - top) * TILE + column - left) * size,
                 from + (column * column_stride + row) * size, size);
        }
      }
      for (size_t row = top; row < bottom; row++) {
        memcpy(to + (row * row_stride + left) * size, tile + (row - top) * TILE * size,
               (right - left) * size);
      }
    }
  }
}

void fortran_to_c_order(unsigned char *to, const unsigned char *from, size_t element_size,
                        size_t rank, const int64_t *dimensions) {
  plane shape = {dimensions[0], dimensions[rank - 1], 1};
  for (size_t axis = 1; axis < rank - 1; axis++) shape.count *= dimensions[axis];
  if (!shape.rows || !shape.columns) return;

  for (size_t c_index = 0; c_index < shape.count; c_index++) {
    size_t fortran_index = 0;
    for (size_t axis = rank - 2, rest = c_index; axis > 0; axis--) {
      fortran_index = fortran_index * dimensions[axis] + rest % dimensions[axis];
      rest /= dimensions[axis];
    }
    unsigned char *plane_to = to + c_index * shape.columns * element_size;
    const unsigned char *plane_from = from + fortran_index * shape.rows * element_size;
    /* A constant size turns each copy into one move. */
    switch (element_size) {
      case 1: copy_plane(plane_to, plane_from, shape, 1); break;
      case 2: copy_plane(plane_to, plane_from, shape, 2); break;
      case 4: copy_plane(plane_to, plane_from, shape, 4); break;
      case 8: copy_plane(plane_to, plane_from, shape, 8); break;
      default: copy_plane(plane_to, plane_from, shape, LARGEST_ELEMENT); break;
    }
  }
}
