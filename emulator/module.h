/* Modules, and the kernels in them. */
#ifndef EMULATOR_MODULE_H
#define EMULATOR_MODULE_H

#include "emulator/object.h"
#include "emulator/ptx/ptx.h"

typedef struct function {
  object object;
  const ptx_kernel *kernel;
  size_t dynamic_shared_limit;
  bool allows_large_clusters;
} function;

CUresult function_find(CUfunction handle, function **out_function);

#endif
