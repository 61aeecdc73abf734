#include "cuda/steps.h"

static bool moves_with(xlagpu_slice slice, uint32_t loop_depth) {
  return slice.loop_offset && slice.loop_offset->loop_depth == loop_depth;
}

bool xlagpu_steps_move_with(xlagpu_sequence steps, uint32_t depth) {
  for (size_t i = 0; i < steps.count; i++) {
    const xlagpu_thunk *step = &steps.thunks[i];
    if (step->kind == XLAGPU_THUNK_COPY &&
        (moves_with(step->copy.source, depth) || moves_with(step->copy.destination, depth))) {
      return true;
    }
    for (uint32_t j = 0; j < xlagpu_thunk_child_count(step); j++) {
      if (xlagpu_steps_move_with(xlagpu_thunk_child(step, j), depth)) return true;
    }
  }
  return false;
}

uint64_t xlagpu_steps_flat_size(xlagpu_sequence steps) {
  uint64_t size = steps.count;
  for (size_t i = 0; i < steps.count; i++) {
    const xlagpu_thunk *step = &steps.thunks[i];
    if (step->kind == XLAGPU_THUNK_WHILE) return 0;
    for (uint32_t j = 0; j < xlagpu_thunk_child_count(step); j++) {
      xlagpu_sequence branch = xlagpu_thunk_child(step, j);
      uint64_t branch_size = xlagpu_steps_flat_size(branch);
      if (branch.count && !branch_size) return 0;
      size += 1 + branch_size;
    }
  }
  return size;
}

static uint64_t step_run_length(const xlagpu_thunk *step, uint64_t open_trips) {
  if (step->kind == XLAGPU_THUNK_WHILE) {
    uint64_t trips = step->loop.counted ? step->loop.trip_count : open_trips;
    return xlagpu_capped_product(trips, xlagpu_steps_run_length(step->loop.body, open_trips));
  }
  uint64_t longest = 1;
  for (uint32_t i = 0; i < xlagpu_thunk_child_count(step); i++) {
    uint64_t branch = xlagpu_steps_run_length(xlagpu_thunk_child(step, i), open_trips);
    if (branch > longest) longest = branch;
  }
  return longest;
}

uint64_t xlagpu_steps_run_length(xlagpu_sequence steps, uint64_t open_trips) {
  uint64_t length = 0;
  for (size_t i = 0; i < steps.count; i++) {
    length = xlagpu_capped_sum(length, step_run_length(&steps.thunks[i], open_trips));
  }
  return length;
}
