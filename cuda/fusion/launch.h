/* The launch of a fused kernel. */
#ifndef XLAGPU_CUDA_FUSION_LAUNCH_H
#define XLAGPU_CUDA_FUSION_LAUNCH_H

#include "cuda/fusion/parts.h"

/* Fills in the buffers and parameters. Parameter i is the address of (*out_slots)[i], an array in
 * `scratch`. False if out of memory. */
bool xlagpu_fused_launch_describe(xlagpu_program *program, xlagpu_arena *scratch,
                                  const xlagpu_part *parts, size_t count,
                                  xlagpu_launch_thunk *launch, const uint32_t **out_slots);

#endif
