/* An array as a file holds it, and the way from there to what the program takes. */
#ifndef CLI_STORED_ARRAY_H
#define CLI_STORED_ARRAY_H

#include "array.h"

enum { MAX_STORED_RANK = 64 }; /* NumPy's own limit. */

typedef struct stored_array {
  xlagpu_type type;  /* 0 if the file names none that XLA has. */
  char spelling[32]; /* The file's word for the type. */
  bool big_endian;
  bool fortran_order;
  size_t rank;
  int64_t dimensions[MAX_STORED_RANK];
  const unsigned char *data;
  size_t available; /* Bytes at `data`, which may be too few. */
  storage owner;
} stored_array;

/* Checks `stored` against one array of `list` and converts it, copying only if it must. Takes over
 * `stored->owner`; the caller destroys `out_array` even after a failure. */
bool stored_array_convert(stored_array *stored, const char *label, const array_list *list,
                          size_t index, host_array *out_array);

#endif
