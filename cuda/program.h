/* A program's CUDA half: its code and constants on the device, and the plans for running it. */
#ifndef XLAGPU_CUDA_PROGRAM_H
#define XLAGPU_CUDA_PROGRAM_H

#include "cuda/device.h"
#include "cuda/graph_plan.h"
#include "cuda/plan.h"

typedef struct xlagpu_cuda_program {
  /* The executable's modules and kernels, followed by our control module and its kernels. */
  CUmodule *modules;
  CUfunction *functions;
  uint64_t constants; /* One block for all those that no module holds. */
  xlagpu_plan plan;
  xlagpu_graph_plan graph_plan; /* Empty without graphs. */
} xlagpu_cuda_program;

XLAGPU_CHECKED xlagpu_error *xlagpu_cuda_program_prepare(xlagpu_program *program,
                                                         const xlagpu_program_options *options);
void xlagpu_cuda_program_release(xlagpu_program *program);

#endif
