#include <sys/param.h>

#include "cuda/fusion/flow.h"

/* How a register's value, or the path to an instruction, differs between threads. */
typedef enum spread { UNSET, NOT_AT_ALL, BY_BLOCK, BY_WARP, AS_INDEX, BY_THREAD } spread;

enum { WARP = 32, PASS_LIMIT = 12 };

typedef struct analysis {
  const xlagpu_flow *flow;
  uint32_t *values; /* By register. The other arrays are by instruction, with one for the end. */
  uint32_t *paths;
  uint32_t *branches; /* The spread that a branch has passed on so far. */
  uint32_t *meetings; /* The first instruction that is on every way from this one to the end. */
  uint32_t *ranks;    /* Above that of its meeting; 0 while no way to the end is known. */
  uint32_t *visits, *pending;
  uint32_t visit_count;
  bool has_changed;
} analysis;

static uint32_t list_successors(const xlagpu_flow *flow, uint32_t index, uint32_t out[2]) {
  const xlagpu_instruction *instruction = &flow->instructions[index];
  bool is_branch = instruction->opcode.operation == XLAGPU_OP_BRANCH;
  out[0] = is_branch ? instruction->target : index + 1;
  out[1] = index + 1;
  return is_branch && instruction->guard ? 2 : 1;
}

static uint32_t common_meeting(const analysis *state, uint32_t a, uint32_t b) {
  while (a != b) {
    uint32_t *later = state->ranks[a] > state->ranks[b] ? &a : &b;
    *later = state->meetings[*later];
  }
  return a;
}

/* Immediate post-dominators, by iteration. Code that never ends is given the end. */
static bool find_meetings(analysis *state) {
  uint32_t end = state->flow->instruction_count, rank = state->ranks[end] = 1;
  bool has_changed = true;
  for (int pass = 0; pass < PASS_LIMIT && has_changed; pass++) {
    has_changed = false;
    for (uint32_t i = end; i--;) {
      uint32_t next[2], meeting = end;
      bool ends = false;
      for (uint32_t j = list_successors(state->flow, i, next); j--;) {
        if (!state->ranks[next[j]]) continue;
        meeting = ends ? common_meeting(state, meeting, next[j]) : next[j];
        ends = true;
      }
      has_changed |= ends && (!state->ranks[i] || state->meetings[i] != meeting);
      if (ends && !state->ranks[i]) state->ranks[i] = ++rank;
      state->meetings[i] = meeting;
    }
  }
  return !has_changed;
}

static spread spread_of(const analysis *state, uint32_t value) {
  return state->values[value] == AS_INDEX ? BY_THREAD : MAX(state->values[value], NOT_AT_ALL);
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
  spread result = operation == XLAGPU_OP_LOAD ? BY_BLOCK : NOT_AT_ALL; /* It may be shared. */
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

/* Spreads `path` over all that threads may run between a branch and its meeting. */
static void part_ways(analysis *state, uint32_t branch, spread path) {
  if (path <= MAX(MAX(state->branches[branch], state->paths[branch]), NOT_AT_ALL)) return;
  state->branches[branch] = path;
  state->has_changed = true;
  uint32_t visit = ++state->visit_count, count = 0, next[2];
  state->visits[state->meetings[branch]] = state->visits[state->flow->instruction_count] = visit;
  for (state->pending[count++] = branch; count;) {
    for (uint32_t i = list_successors(state->flow, state->pending[--count], next); i--;) {
      if (state->visits[next[i]] == visit) continue;
      state->visits[next[i]] = visit;
      state->paths[next[i]] = MAX(state->paths[next[i]], path);
      state->pending[count++] = next[i];
    }
  }
}

static bool run_pass(analysis *state, bool is_one_warp) {
  for (uint32_t i = 0; i < state->flow->instruction_count; i++) {
    const xlagpu_instruction *instruction = &state->flow->instructions[i];
    spread path = MAX(state->paths[i], spread_of(state, instruction->guard));
    if (instruction->opcode.uses & XLAGPU_USES_CLUSTER && path > NOT_AT_ALL) return false;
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

bool xlagpu_flow_converges(const xlagpu_flow *flow, bool is_one_warp, uint32_t *scratch) {
  analysis state = {flow, scratch, .has_changed = true};
  uint32_t **arrays[XLAGPU_FLOW_ARRAYS] = {&state.paths, &state.branches, &state.meetings,
                                           &state.ranks, &state.visits,   &state.pending};
  for (size_t i = 0; i < XLAGPU_FLOW_ARRAYS; i++) {
    *arrays[i] = scratch + flow->register_count + i * (flow->instruction_count + 1);
  }
  if (!find_meetings(&state)) return false;
  scratch[XLAGPU_BLOCK_INDEX] = BY_BLOCK;
  scratch[XLAGPU_THREAD_INDEX] = AS_INDEX;
  scratch[XLAGPU_ANY_VALUE] = BY_THREAD;
  for (int pass = 0; pass < PASS_LIMIT && state.has_changed; pass++) {
    state.has_changed = false;
    if (!run_pass(&state, is_one_warp)) return false;
  }
  return !state.has_changed;
}
