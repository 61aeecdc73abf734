#ifndef CLI_RANDOM_ARRAY_H
#define CLI_RANDOM_ARRAY_H

#include "array.h"

/* Values that most programs can take: floats in [0, 1), integers from 1 to 8, and any value of a
 * bool or of an integer narrower than a byte. They depend on `seed` and `index` alone. */
host_array random_array_create(const xlagpu_array_info *info, uint64_t seed, size_t index);

#endif
