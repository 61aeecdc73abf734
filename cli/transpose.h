#ifndef CLI_TRANSPOSE_H
#define CLI_TRANSPOSE_H

#include <stddef.h>
#include <stdint.h>

/* Copies an array of rank 2 or more. */
void fortran_to_c_order(unsigned char *to, const unsigned char *from, size_t element_size,
                        size_t rank, const int64_t *dimensions);

#endif
