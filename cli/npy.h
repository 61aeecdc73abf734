/* NumPy's .npy format. */
#ifndef CLI_NPY_H
#define CLI_NPY_H

#include "stored_array.h"

enum { NPY_MAX_HEADER_SIZE = 1 << 20 };

bool npy_has_magic(const storage *contents);

/* Reads the header in `array->owner` and fills in the rest of `array`. */
bool npy_parse(stored_array *array, const char *label);

/* What numpy.save writes before the data. */
storage npy_make_header(const host_array *array);

#endif
