#include <stdlib.h>
#include <sys/param.h>

#include "cuda/fusion/flow.h"

enum { UNKNOWN_TRIPS = 256, LONGEST = 1 << 24, SLOW = 4 };

/* Looks near the end of a loop for a comparison with a constant, and for the counter's step. */
static uint32_t guess_trips(const xlagpu_flow *flow, uint32_t first, uint32_t last) {
  enum { REACH = 32 };
  uint32_t bound = 0, counter = 0;
  for (uint32_t i = last; i-- > first && last - i < REACH;) {
    const xlagpu_instruction *instruction = &flow->instructions[i];
    xlagpu_operation operation = instruction->opcode.operation;
    const uint32_t *operands = flow->operands + instruction->first_operand;
    if (!instruction->result_count || !instruction->source_count) continue;
    if (!counter && operation >= XLAGPU_OP_COMPARE && operation <= XLAGPU_OP_COMPARE_ABOVE) {
      if (!instruction->constant) return UNKNOWN_TRIPS;
      bound = abs(instruction->constant);
      counter = operands[instruction->result_count];
    } else if (counter && operation == XLAGPU_OP_ADD && instruction->constant &&
               (operands[0] == counter || operands[1] == counter || operands[0] == operands[1])) {
      return bound / abs(instruction->constant) + 1;
    }
  }
  return bound ? bound : UNKNOWN_TRIPS;
}

/* A rare path often lies at the end and jumps back, with no way round to it again. */
static bool closes_loop(const xlagpu_flow *flow, uint32_t last, uint32_t *marks) {
  uint32_t first = flow->instructions[last].target, reached = last + 1;
  if (flow->instructions[last].opcode.operation != XLAGPU_OP_BRANCH || first > last) return false;
  marks[first] = reached;
  for (uint32_t i = first; i < last; i++) {
    const xlagpu_instruction *instruction = &flow->instructions[i];
    bool is_branch = instruction->opcode.operation == XLAGPU_OP_BRANCH;
    if (marks[i] != reached) continue;
    if (is_branch) marks[instruction->target] = reached;
    if (!is_branch || instruction->guard) marks[i + 1] = reached;
  }
  return marks[last] == reached;
}

static uint32_t issue_slots(xlagpu_opcode opcode) {
  bool is_slow = opcode.uses & (XLAGPU_USES_DOUBLES | XLAGPU_USES_WARP) ||
                 (opcode.operation >= XLAGPU_OP_LOAD && opcode.operation <= XLAGPU_OP_ATOMIC);
  return is_slow ? SLOW : 1;
}

uint32_t xlagpu_flow_length(const xlagpu_flow *flow, uint32_t *scratch) {
  uint32_t *before = scratch; /* The length of all that comes before an instruction. */

  for (uint32_t i = 0; i < flow->instruction_count; i++) {
    const xlagpu_instruction *instruction = &flow->instructions[i];
    uint64_t length = before[i] + issue_slots(instruction->opcode);
    if (closes_loop(flow, i, scratch + flow->instruction_count + 1)) {
      length +=
          (length - before[instruction->target]) * (guess_trips(flow, instruction->target, i) - 1);
    }
    before[i + 1] = MIN(length, LONGEST);
  }
  return before[flow->instruction_count];
}
