#ifndef XLAGPU_LOADER_SHAPE_H
#define XLAGPU_LOADER_SHAPE_H

#include "loader/loader.h"

/* Describes an array. Its device_size is the least that holds it, and it has no name yet. */
XLAGPU_CHECKED xlagpu_error *xlagpu_shape_describe(xlagpu_loader *loader,
                                                   const Xlagpu__Shape *shape,
                                                   xlagpu_array_info *out_info);

#endif
