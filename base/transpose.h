#ifndef XLAGPU_BASE_TRANSPOSE_H
#define XLAGPU_BASE_TRANSPOSE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Copies a dense, non-empty array from C order to the order `minor_to_major`, or back. Elements
 * have 1, 2, 4, 8 or 16 bytes. */
void xlagpu_transpose(void *to, const void *from, size_t element_size, size_t rank,
                      const int64_t *dimensions, const int64_t *minor_to_major, bool from_c_order);

#endif
