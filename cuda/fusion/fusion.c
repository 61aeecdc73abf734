#include "cuda/fusion/fusion.h"

xlagpu_error *xlagpu_fuse(xlagpu_program *program, xlagpu_sequence steps, uint32_t first_kernel,
                          xlagpu_fusion *out_fusion) {
  (void)program;
  (void)first_kernel;
  *out_fusion = (xlagpu_fusion){.steps = steps};
  return NULL;
}
