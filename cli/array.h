/* Arrays in host memory, and the words for them. */
#ifndef CLI_ARRAY_H
#define CLI_ARRAY_H

#include "storage.h"

/* An array of the signature as the library takes it: dense, in C order, in the host's byte order.
 */
typedef struct host_array {
  const xlagpu_array_info *info; /* NULL until it is filled. */
  int64_t *dimensions;           /* The actual sizes. */
  const unsigned char *data;
  storage owner; /* Holds `data`, unless the array's source does. */
} host_array;

/* Zeroed, at the bounds of any dynamic dimensions. */
host_array host_array_allocate(const xlagpu_array_info *info);
size_t host_array_element_count(const host_array *array);
size_t host_array_size(const host_array *array);
xlagpu_input host_array_as_input(const host_array *array);
/* Releases each array and frees the list, which may be NULL. */
void host_arrays_destroy(host_array *arrays, size_t count);

/* The inputs or the outputs of a signature. */
typedef struct array_list {
  const char *role; /* "input" or "output". */
  const xlagpu_array_info *infos;
  size_t count;
} array_list;

array_list signature_inputs(const xlagpu_signature *signature);
array_list signature_outputs(const xlagpu_signature *signature);

/* Text for a message, cut short where it is too long for one. */
typedef struct phrase {
  char text[512];
} phrase;

PRINTF_LIKE(2) void phrase_append(phrase *words, const char *format, ...);

/* "input 1 (params['w'])" */
phrase describe_array(const array_list *list, size_t index);
/* "float32[2,<=8]". `is_dynamic` may be NULL. */
phrase describe_shape(const char *type_name, size_t rank, const int64_t *dimensions,
                      const bool *is_dynamic);
phrase describe_declared_shape(const xlagpu_array_info *info);
phrase describe_actual_shape(const host_array *array);
/* "[1,2]", for the element at `index` in C order. */
phrase describe_position(const host_array *array, size_t index);

#endif
