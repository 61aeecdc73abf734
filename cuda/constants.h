#ifndef XLAGPU_CUDA_CONSTANTS_H
#define XLAGPU_CUDA_CONSTANTS_H

#include "runtime/program.h"

/* Puts the executable's constants and the graph plan's tables on the device, and gives their slots
 * addresses. The modules are loaded. */
XLAGPU_CHECKED xlagpu_error *xlagpu_cuda_upload_constants(xlagpu_program *program);

#endif
