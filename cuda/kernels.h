#ifndef XLAGPU_CUDA_KERNELS_H
#define XLAGPU_CUDA_KERNELS_H

#include "runtime/program.h"

/* Fills in the modules and functions of a planned program, and readies each for its launches. */
XLAGPU_CHECKED xlagpu_error *xlagpu_cuda_load_kernels(xlagpu_program *program);

/* Does nothing if they are loaded. */
XLAGPU_CHECKED xlagpu_error *xlagpu_cuda_load_control_kernels(const xlagpu_program *program);

#endif
