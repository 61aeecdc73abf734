#include "cuda/steps.h"

static bool moves_with(xlagpu_slice slice, uint32_t loop_depth) {
  return slice.loop_offset && slice.loop_offset->loop_depth == loop_depth;
}

bool xlagpu_steps_move_with(xlagpu_sequence steps, uint32_t depth) {
  bool needed = false;
  for (size_t i = 0; i < steps.count && !needed; i++) {
    const xlagpu_thunk *step = &steps.thunks[i];
    if (step->kind == XLAGPU_THUNK_COPY) {
      needed = moves_with(step->copy.source, depth) || moves_with(step->copy.destination, depth);
    } else if (step->kind == XLAGPU_THUNK_WHILE) {
      needed = xlagpu_steps_move_with(step->loop.condition, depth) ||
               xlagpu_steps_move_with(step->loop.body, depth);
    } else if (step->kind == XLAGPU_THUNK_CONDITIONAL) {
      for (uint32_t j = 0; j < step->conditional.branch_count; j++) {
        needed |= xlagpu_steps_move_with(step->conditional.branches[j], depth);
      }
    }
  }
  return needed;
}

uint64_t xlagpu_steps_flat_size(xlagpu_sequence steps) {
  uint64_t size = steps.count;
  for (size_t i = 0; i < steps.count; i++) {
    const xlagpu_thunk *step = &steps.thunks[i];
    if (step->kind == XLAGPU_THUNK_WHILE) return 0;
    for (uint32_t j = 0;
         step->kind == XLAGPU_THUNK_CONDITIONAL && j < step->conditional.branch_count; j++) {
      xlagpu_sequence branch = step->conditional.branches[j];
      uint64_t branch_size = xlagpu_steps_flat_size(branch);
      if (branch.count && !branch_size) return 0;
      size += 1 + branch_size;
    }
  }
  return size;
}

static uint64_t step_run_length(const xlagpu_thunk *step, uint64_t open_trips) {
  if (step->kind == XLAGPU_THUNK_WHILE) {
    uint64_t trip = xlagpu_steps_run_length(step->loop.body, open_trips), all;
    return __builtin_mul_overflow(trip, step->loop.counted ? step->loop.trip_count : open_trips,
                                  &all)
               ? UINT64_MAX
               : all;
  }
  uint64_t longest = 1;
  for (uint32_t i = 0; step->kind == XLAGPU_THUNK_CONDITIONAL && i < step->conditional.branch_count;
       i++) {
    uint64_t branch = xlagpu_steps_run_length(step->conditional.branches[i], open_trips);
    if (branch > longest) longest = branch;
  }
  return longest;
}

uint64_t xlagpu_steps_run_length(xlagpu_sequence steps, uint64_t open_trips) {
  uint64_t length = 0;
  for (size_t i = 0; i < steps.count; i++) {
    if (__builtin_add_overflow(length, step_run_length(&steps.thunks[i], open_trips), &length))
      return UINT64_MAX;
  }
  return length;
}
