/* A program's second graph plan, with small loops fused. Making it costs far more than a run, so
 * it may be made in the background while calls use the first. */
#ifndef XLAGPU_CUDA_FUSED_PLAN_H
#define XLAGPU_CUDA_FUSED_PLAN_H

#include <pthread.h>
#include <stdatomic.h>

#include "cuda/fusion/fusion.h"
#include "cuda/graph_plan.h"

typedef struct xlagpu_fused_plan {
  const xlagpu_program *program;
  /* A copy of the program with an arena and slots of its own, since others read the program's. */
  xlagpu_program workspace;
  xlagpu_fusion fusion;
  bool is_generated;
  xlagpu_graph_plan graph_plan;
  CUmodule module;
  atomic_uint runs_to_wait;
  atomic_bool is_ready;
  atomic_bool is_pending; /* It is not ready, but may be later. */
  bool has_thread;
  pthread_t thread;
} xlagpu_fused_plan;

/* Makes the plan now if `when` says so or one run repays it. The program's kernels are loaded. */
XLAGPU_CHECKED xlagpu_error *xlagpu_fused_plan_start(xlagpu_fused_plan *fused,
                                                     const xlagpu_program *program,
                                                     xlagpu_fusion_time when);

/* Starts making it in the background once the program has run a few times. Any thread may call. */
void xlagpu_fused_note_run(xlagpu_fused_plan *fused);

static inline const xlagpu_graph_plan *xlagpu_fused_plan_if_ready(const xlagpu_fused_plan *fused) {
  return atomic_load(&fused->is_ready) ? &fused->graph_plan : NULL;
}

/* Waits for the background work. Takes a zeroed plan too. */
void xlagpu_fused_plan_release(xlagpu_fused_plan *fused);

#endif
