#include "cuda/fusion/flow.h"

#include <stdlib.h>
#include <sys/param.h>

/* How a register's value, or the path to an instruction, differs between threads. */
typedef enum spread { UNSET, BY_BLOCK, BY_WARP, AS_INDEX, BY_THREAD } spread;

enum { WARP = 32, PASS_LIMIT = 12, UNKNOWN_TRIPS = 256, LONGEST = 1 << 24, SLOW = 4 };

typedef struct analysis {
  const xlagpu_flow *flow;
  uint8_t *values;   /* By register. */
  uint8_t *paths;    /* By instruction, as is the next. */
  uint8_t *branches; /* The spread that a branch has passed on so far. */
  bool has_changed;
} analysis;

static spread spread_of(const analysis *state, uint32_t value) {
  return state->values[value] == AS_INDEX ? BY_THREAD : MAX(state->values[value], BY_BLOCK);
}

/* Whether the instruction, given a thread's index and its constant, drops the lane. */
static bool drops_lane(const xlagpu_instruction *instruction) {
  int32_t lane = instruction->constant & (WARP - 1);
  switch (instruction->opcode.operation) {
    case XLAGPU_OP_AND:
    case XLAGPU_OP_COMPARE_BELOW: return lane == 0;
    case XLAGPU_OP_COMPARE_ABOVE: return lane == WARP - 1;
    case XLAGPU_OP_SHIFT_RIGHT: return instruction->constant >= 5;
    default: return false;
  }
}

static spread result_spread(const analysis *state, const xlagpu_instruction *instruction) {
  const uint32_t *sources =
      state->flow->operands + instruction->first_operand + instruction->result_count;
  xlagpu_operation operation = instruction->opcode.operation;
  switch (operation) {
    case XLAGPU_OP_PRIVATE:
    case XLAGPU_OP_ATOMIC:
    case XLAGPU_OP_WARP_WIDE:
    case XLAGPU_OP_LOAD_PARAMETER: /* The result of a call. */
    case XLAGPU_OP_CALL: return BY_THREAD;
    case XLAGPU_OP_BROADCAST: return instruction->has_constant ? BY_WARP : BY_THREAD;
    default: break;
  }
  spread result = BY_BLOCK;
  for (uint32_t i = 0; i < instruction->source_count; i++) {
    bool is_index = !i && state->values[sources[0]] == AS_INDEX;
    if (is_index && operation == XLAGPU_OP_MOVE) return AS_INDEX;
    bool is_warp_number = is_index && instruction->has_constant && drops_lane(instruction);
    result = MAX(result, is_warp_number ? BY_WARP : spread_of(state, sources[i]));
  }
  return result;
}

static void assign(analysis *state, uint32_t value, spread added) {
  spread old = state->values[value];
  if (old == added || old == BY_THREAD) return;
  bool mixes_index = old != UNSET && (old == AS_INDEX || added == AS_INDEX);
  state->values[value] = mixes_index ? BY_THREAD : MAX(old, added);
  state->has_changed |= state->values[value] != old;
}

/* Threads that part at a branch meet again at the end of the stretch that it jumps over. Branches
 * inside that stretch inherit the spread, and so lengthen it. */
static void part_ways(analysis *state, uint32_t index, spread path) {
  if (path <= MAX(state->branches[index], BY_BLOCK)) return;
  state->branches[index] = path;
  state->has_changed = true;
  uint32_t target = state->flow->instructions[index].target;
  for (uint32_t i = MIN(target, index + 1); i < MAX(target, index + 1); i++) {
    state->paths[i] = MAX(state->paths[i], path);
  }
}

static bool run_pass(analysis *state, bool is_one_warp) {
  for (uint32_t i = 0; i < state->flow->instruction_count; i++) {
    const xlagpu_instruction *instruction = &state->flow->instructions[i];
    spread path = MAX(state->paths[i], spread_of(state, instruction->guard));
    if (instruction->opcode.uses & XLAGPU_USES_WARP && path > BY_WARP) return false;
    if (instruction->opcode.uses & XLAGPU_USES_BARRIER &&
        path > (is_one_warp ? BY_WARP : BY_BLOCK)) {
      return false;
    }
    if (instruction->opcode.operation == XLAGPU_OP_BRANCH) part_ways(state, i, path);
    spread result = result_spread(state, instruction);
    if (result != AS_INDEX || path == BY_THREAD) result = MAX(result, path);
    for (uint32_t j = 0; j < instruction->result_count; j++) {
      assign(state, state->flow->operands[instruction->first_operand + j], result);
    }
  }
  return true;
}

bool xlagpu_flow_converges(const xlagpu_flow *flow, bool is_one_warp, uint8_t *scratch) {
  uint8_t *paths = scratch + flow->register_count;
  analysis state = {flow, scratch, paths, paths + flow->instruction_count, true};
  scratch[XLAGPU_THREAD_INDEX] = AS_INDEX;
  scratch[XLAGPU_ANY_VALUE] = BY_THREAD;
  for (int pass = 0; pass < PASS_LIMIT && state.has_changed; pass++) {
    state.has_changed = false;
    if (!run_pass(&state, is_one_warp)) return false;
  }
  return !state.has_changed;
}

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

static uint32_t issue_slots(xlagpu_opcode opcode) {
  bool is_slow = opcode.uses & (XLAGPU_USES_DOUBLES | XLAGPU_USES_WARP) ||
                 (opcode.operation >= XLAGPU_OP_LOAD && opcode.operation <= XLAGPU_OP_ATOMIC);
  return is_slow ? SLOW : 1;
}

uint32_t xlagpu_flow_length(const xlagpu_flow *flow, uint32_t *scratch) {
  uint32_t *before = scratch; /* The length of all that comes before an instruction. */
  before[0] = 0;
  for (uint32_t i = 0; i < flow->instruction_count; i++) {
    const xlagpu_instruction *instruction = &flow->instructions[i];
    uint64_t length = before[i] + issue_slots(instruction->opcode);
    if (instruction->opcode.operation == XLAGPU_OP_BRANCH && instruction->target <= i) {
      length +=
          (length - before[instruction->target]) * (guess_trips(flow, instruction->target, i) - 1);
    }
    before[i + 1] = MIN(length, LONGEST);
  }
  return before[flow->instruction_count];
}
