#ifndef CLI_COMPARE_H
#define CLI_COMPARE_H

#include "array.h"

/* A float matches if |actual - expected| <= absolute + relative * |expected|. NaN asks for the
 * default: for `relative` that of the type, and for `absolute` that times a typical element. */
typedef struct tolerance {
  double relative;
  double absolute;
  double of_largest; /* Times the largest finite expected magnitude, is added to `absolute`. */
} tolerance;

/* Says for each array whether it matches, and otherwise where and by how much it differs. */
bool compare_arrays(const array_list *list, const host_array *actual, const host_array *expected,
                    tolerance asked, FILE *report);

#endif
