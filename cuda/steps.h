/* Questions about a plan's steps and all those nested in them. */
#ifndef XLAGPU_CUDA_STEPS_H
#define XLAGPU_CUDA_STEPS_H

#include "runtime/executable.h"

/* Whether any slice moves with the loop at this depth. */
bool xlagpu_steps_move_with(xlagpu_sequence steps, uint32_t depth);

/* Roughly how many graph nodes they make, or 0 if they hold a loop. */
uint64_t xlagpu_steps_flat_size(xlagpu_sequence steps);

/* How many steps one run takes, if a loop with no trip count makes `open_trips`. Saturates. */
uint64_t xlagpu_steps_run_length(xlagpu_sequence steps, uint64_t open_trips);

/* For counts of steps, which nested loops can take past 64 bits. */
static inline uint64_t xlagpu_capped_sum(uint64_t a, uint64_t b) {
  return a + b < a ? UINT64_MAX : a + b;
}

static inline uint64_t xlagpu_capped_product(uint64_t a, uint64_t b) {
  return __builtin_mul_overflow(a, b, &a) ? UINT64_MAX : a;
}

#endif
