/* Gives rows to registers. Compilers declare thousands that each live for a few instructions; those
 * share rows, which keeps a warp in the cache. A run is the code from one label to the next. */
#include <stdlib.h>

#include "emulator/ptx/parser/parser.h"

uint32_t ptx_add_registers(ptx_parser *parser, size_t count) {
  uint32_t first = parser->register_count;
  if (first + count > PTX_MAXIMUM_REGISTERS)
    ptx_fail(parser, "the function needs more than %d registers", PTX_MAXIMUM_REGISTERS);
  parser->register_count += count;
  if (parser->register_count > parser->register_capacity) {
    parser->register_capacity = 2 * parser->register_count;
    parser->registers = ptx_obtain(
        parser, reallocarray(parser->registers, parser->register_capacity, sizeof(ptx_register)));
  }
  return first;
}

/* A register's entry is filled in when it is named, so one that is only declared costs nothing. */
ptx_slot ptx_register_slot(ptx_parser *parser, uint32_t number, unsigned rows) {
  parser->registers[number] = (ptx_register){.rows = rows};
  return ptx_word(PTX_SLOT_REGISTER, number * PTX_ROWS_PER_REGISTER);
}

/* NULL for a constant, or a register that has its row. */
ptx_register *ptx_slot_register(const ptx_parser *parser, ptx_slot slot) {
  if (slot % PTX_ROW_SIZE != PTX_SLOT_REGISTER) return NULL;
  return &parser->registers[slot / PTX_ROW_SIZE / PTX_ROWS_PER_REGISTER];
}

typedef struct placement {
  ptx_parser *parser;
  const ptx_instruction *instruction;
  uint32_t use, run;
  bool has_branched;
  ptx_register *free_by_rows[PTX_ROWS_PER_REGISTER + 1];
} placement;

typedef void visitor(placement *state, ptx_register *visited, bool is_result);

static void visit(placement *state, visitor *action, ptx_slot slot, bool is_result) {
  ptx_register *visited = ptx_slot_register(state->parser, slot);
  state->use++;
  if (visited) action(state, visited, is_result);
}

/* Sources come before results, except in a list: its results may be written while sources are still
 * being read, so they must not take over a source's row. */
static void visit_all(placement state, const ptx_function *function, visitor *action,
                      bool lists_results_first) {
  for (uint32_t i = 0; i < function->length; i++) {
    const ptx_instruction *at = state.instruction =
        &state.parser->module->code[function->entry + i];
    state.run += at->is_branch_target;
    size_t first = lists_results_first ? 0 : at->list_result_count;
    size_t early_count = at->list_count - first;
    for (size_t j = 0; j < early_count; j++)
      visit(&state, action, at->list[first + j], first + j < at->list_result_count);
    const ptx_slot sources[] = {at->guard, at->a, at->b, at->c};
    for (size_t j = 0; j < 4; j++) visit(&state, action, sources[j], false);
    for (size_t j = 0; j < first; j++) visit(&state, action, at->list[j], true);
    visit(&state, action, at->d, true);
    state.has_branched |= at->kind == PTX_BRANCH || at->kind == PTX_JUMP;
  }
}

static void note_lifetime(placement *state, ptx_register *visited, bool is_result) {
  const ptx_instruction *at = state->instruction;
  visited->is_accumulator |= is_result && at->accumulates;
  visited->is_moved |= !is_result && at->only_moves;
  state->parser->has_accumulators |= visited->is_accumulator;
  state->parser->moves_accumulators |= visited->is_accumulator && visited->is_moved;
  if (!visited->is_seen) {
    bool is_set = visited->is_temporary || (is_result && !at->guard && !at->accumulates);
    visited->is_seen = true;
    visited->run = state->run;
    visited->lives_long = !is_set;
    visited->is_set_first = is_set && !state->has_branched;
  }
  visited->lives_long |= visited->run != state->run;
}

static void add_rows(ptx_parser *parser, ptx_register *placed) {
  if (parser->layout.row_count > PTX_MAXIMUM_REGISTERS)
    ptx_fail(parser, "the module needs more than %d registers at once", PTX_MAXIMUM_REGISTERS);
  placed->is_placed = true;
  placed->row = parser->layout.row_count;
  parser->layout.row_count += placed->rows ? placed->rows : 1;
}

static void place_if_accumulator(placement *state, ptx_register *visited, bool is_result) {
  (void)is_result;
  if (!visited->is_accumulator || visited->is_placed) return;
  visited->rows = PTX_ACCUMULATOR_ROWS;
  visited->lives_long = true;
  add_rows(state->parser, visited);
  state->parser->routine->function->accumulator_count++;
}

/* Compilers may move an accumulator that is in flight, or wait for it in another function, and
 * ptxas makes that work. Where either could happen, results land at once. */
static bool lands_late(const ptx_parser *parser) {
  return parser->has_accumulators && !parser->moves_accumulators && parser->routine->is_kernel &&
         !(parser->routine->function->traits & PTX_CALLS);
}

static void place_if_poisoned(placement *state, ptx_register *visited, bool is_result) {
  (void)is_result;
  visited->last_use = state->use;
  if (!visited->is_placed && visited->lives_long && !visited->is_set_first)
    add_rows(state->parser, visited);
}

/* Predicates share rows only with each other: all their lanes lie in the first lane's word. */
static void place_the_rest(placement *state, ptx_register *visited, bool is_result) {
  (void)is_result;
  ptx_register **free_list = &state->free_by_rows[visited->rows];
  if (!visited->is_placed && !visited->lives_long && *free_list) {
    visited->is_placed = true;
    visited->row = (*free_list)->row;
    *free_list = (*free_list)->next_free;
  } else if (!visited->is_placed) {
    add_rows(state->parser, visited);
  }
  if (!visited->lives_long && visited->last_use == state->use) {
    visited->next_free = *free_list;
    *free_list = visited;
  }
}

static void rewrite(const ptx_parser *parser, ptx_slot *slot) {
  const ptx_register *placed = ptx_slot_register(parser, *slot);
  uint32_t word = *slot / PTX_ROW_SIZE % PTX_ROWS_PER_REGISTER;
  *slot = placed ? ptx_word(PTX_SLOT_REGISTER, placed->row + word) : *slot & ~PTX_SLOT_PLACED;
}

void ptx_place_registers(ptx_parser *parser, ptx_function *function) {
  placement state = {.parser = parser};
  parser->has_accumulators = parser->moves_accumulators = false;
  visit_all(state, function, note_lifetime, false);
  function->poisoned_row_start = function->accumulator_row = parser->layout.row_count;
  if (lands_late(parser)) visit_all(state, function, place_if_accumulator, true);
  visit_all(state, function, place_if_poisoned, true);
  function->poisoned_row_end = parser->layout.row_count;
  visit_all(state, function, place_the_rest, true);
  for (uint32_t i = 0; i < function->length; i++) {
    ptx_instruction *at = &parser->module->code[function->entry + i];
    ptx_slot *slots[] = {&at->guard, &at->a, &at->b, &at->c, &at->d};
    for (size_t j = 0; j < 5; j++) rewrite(parser, slots[j]);
    for (size_t j = 0; j < at->list_count; j++) rewrite(parser, &at->list[j]);
  }
}
