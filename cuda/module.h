/* Choosing the code that a device can run. */
#ifndef XLAGPU_CUDA_MODULE_H
#define XLAGPU_CUDA_MODULE_H

#include "cuda/driver.h"
#include "runtime/program.h"

/* Loads the cubin; if the driver has no use for that, the PTX. */
XLAGPU_CHECKED xlagpu_error *xlagpu_cuda_load_module(xlagpu_program *program,
                                                     const xlagpu_module *module,
                                                     CUmodule *out_module);

/* A failure's message has the compiler's log. */
XLAGPU_CHECKED xlagpu_error *xlagpu_cuda_load_ptx(const xlagpu_cuda_driver *driver, const char *ptx,
                                                  CUmodule *out_module);

#endif
