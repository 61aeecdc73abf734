/* All of a program's inputs, or all of its expected outputs, read from one source. */
#ifndef CLI_ARRAY_SET_H
#define CLI_ARRAY_SET_H

#include "source.h"

typedef struct array_set {
  array_list list;
  host_array *arrays; /* One for each of `list`. */
  array_source source;
} array_set;

/* With no array filled yet. */
array_set array_set_create(array_list list);
void array_set_destroy(array_set *set);

/* Fills every array or, with `partial`, those that the source has. */
bool array_set_read(array_set *set, const char *path, bool partial);
/* Fills every array from a folder inside an export. */
bool array_set_read_samples(array_set *set, const char *export_path, const char *folder);

#endif
