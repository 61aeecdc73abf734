#ifndef CLI_PREVIEW_H
#define CLI_PREVIEW_H

#include "array.h"

/* One line for each array: its name, its shape, and its first and last few elements. */
void print_preview(const array_list *list, const host_array *arrays);

#endif
