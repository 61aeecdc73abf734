/* Between host arrays (C order, an element to a byte or more) and the bytes that a device holds. */
#ifndef XLAGPU_RUNTIME_ARRAY_LAYOUT_H
#define XLAGPU_RUNTIME_ARRAY_LAYOUT_H

#include "xlagpu/xlagpu.h"

/* True if the two forms are the same bytes. */
bool xlagpu_array_is_plain(const xlagpu_array_info *info);

XLAGPU_CHECKED xlagpu_error *xlagpu_array_check_input(const xlagpu_array_info *info,
                                                      const xlagpu_input *input);
XLAGPU_CHECKED xlagpu_error *xlagpu_array_check_output(const xlagpu_array_info *info,
                                                       const xlagpu_output *output);
XLAGPU_CHECKED xlagpu_error *xlagpu_array_check_buffer(const xlagpu_array_info *info,
                                                       xlagpu_buffer buffer);

/* The host array has been checked, and `image` has info->device_size bytes. The image of a plain
 * output may be its data. */
XLAGPU_CHECKED xlagpu_error *xlagpu_array_to_device_layout(const xlagpu_array_info *info,
                                                           const xlagpu_input *input, void *image);
XLAGPU_CHECKED xlagpu_error *xlagpu_array_from_device_layout(const xlagpu_array_info *info,
                                                             const void *image,
                                                             const xlagpu_output *output);

/* Adds `role index "name"` to an error, as in: input 2 "x". */
XLAGPU_CHECKED xlagpu_error *xlagpu_array_wrap_error(xlagpu_error *error, const char *role,
                                                     size_t index, const xlagpu_array_info *info);

#endif
