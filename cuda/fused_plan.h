/* A program's second graph plan, with small loops fused, and the compiling of its kernels. */
#ifndef XLAGPU_CUDA_FUSED_PLAN_H
#define XLAGPU_CUDA_FUSED_PLAN_H

#include <pthread.h>
#include <stdatomic.h>

#include "cuda/fusion/fusion.h"
#include "cuda/graph_plan.h"

typedef struct xlagpu_fused_plan {
  const xlagpu_program *program;
  xlagpu_fusion fusion;
  uint32_t first_kernel;
  xlagpu_graph_plan graph_plan;
  CUmodule module;
  atomic_uint run_count; /* Stops where compiling starts. */
  atomic_bool is_ready;
  bool has_thread;
  pthread_t thread;
} xlagpu_fused_plan;

XLAGPU_CHECKED xlagpu_error *xlagpu_fused_plan_create(xlagpu_program *program,
                                                      xlagpu_sequence steps, uint32_t first_kernel,
                                                      xlagpu_fused_plan *out_fused);

/* Compiles now if `when` says so or one run repays it. The program's functions have room. */
XLAGPU_CHECKED xlagpu_error *xlagpu_fused_compile_if_due(xlagpu_fused_plan *fused,
                                                         xlagpu_fusion_time when);

/* Starts compiling in the background once the program has run a few times. Any thread may call. */
void xlagpu_fused_note_run(xlagpu_fused_plan *fused);

static inline const xlagpu_graph_plan *xlagpu_fused_plan_if_ready(const xlagpu_fused_plan *fused) {
  return atomic_load(&fused->is_ready) ? &fused->graph_plan : NULL;
}

/* Waits for the compiler. Takes a zeroed plan too. */
void xlagpu_fused_plan_release(xlagpu_fused_plan *fused);

#endif
