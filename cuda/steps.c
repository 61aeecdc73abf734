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
