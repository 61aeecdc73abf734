#include <search.h>
#include <stdlib.h>

#include "emulator/ptx/instructions/decode.h"

enum { ROWS_PER_CONSTANT = 2, MAXIMUM_CONSTANTS = 1 << 22, MAXIMUM_INSTRUCTIONS = 1 << 27 };

typedef struct constant {
  uint64_t value;
  ptx_slot slot;
} constant;

static int compare_constants(const void *left_pointer, const void *right_pointer) {
  const constant *left = left_pointer, *right = right_pointer;
  return (left->value > right->value) - (left->value < right->value);
}

ptx_slot ptx_constant(ptx_parser *parser, uint64_t value) {
  constant wanted = {value, ptx_word(0, parser->constant_count * ROWS_PER_CONSTANT)};
  constant **found = tfind(&wanted, &parser->constant_tree, compare_constants);
  if (found) return (*found)->slot;
  if (parser->constant_count == MAXIMUM_CONSTANTS)
    ptx_fail(parser, "the module has more than %d constants", MAXIMUM_CONSTANTS);
  constant *added = PTX_NEW(parser, &parser->scratch, constant, 1);
  *added = wanted;
  ptx_obtain(parser, tsearch(added, &parser->constant_tree, compare_constants));
  PTX_APPEND(parser, &parser->scratch, parser->constants, parser->constant_count) = value;
  return added->slot;
}

uint64_t ptx_constant_value(const ptx_parser *parser, ptx_slot slot) {
  return parser->constants[slot / PTX_ROW_SIZE / ROWS_PER_CONSTANT];
}

void ptx_build_constant_rows(ptx_parser *parser) {
  size_t size = parser->constant_count * ROWS_PER_CONSTANT * PTX_ROW_SIZE;
  uint32_t *rows = parser->module->constants =
      ptx_obtain(parser, aligned_alloc(PTX_ROW_SIZE, size));
  for (size_t i = 0; i < parser->constant_count; i++, rows += ROWS_PER_CONSTANT * PTX_LANES) {
    PTX_EACH_LANE(lane) ptx_put_u64(rows, lane, parser->constants[i]);
  }
}

ptx_slot ptx_temporary(ptx_parser *parser, unsigned rows) {
  uint32_t number = ptx_add_registers(parser, 1);
  ptx_slot slot = ptx_register_slot(parser, number, rows);
  parser->registers[number].is_temporary = true;
  return slot;
}

void ptx_add_temporary_words(ptx_parser *parser, ptx_type type, size_t count, ptx_slot *out_words) {
  unsigned rows = ptx_rows(type);
  for (size_t i = 0; i < count; i++)
    out_words[i] = i & (rows - 1) ? ptx_word(out_words[i - 1], 1) : ptx_temporary(parser, rows);
}

void ptx_emit(ptx_parser *parser, ptx_instruction instruction) {
  ptx_module *module = parser->module;
  if (parser->code_count == parser->code_capacity) {
    if (parser->code_count >= MAXIMUM_INSTRUCTIONS)
      ptx_fail(parser, "the module has more than %d instructions", MAXIMUM_INSTRUCTIONS);
    parser->code_capacity = parser->code_capacity ? 2 * parser->code_capacity : 64;
    module->code =
        ptx_obtain(parser, reallocarray(module->code, parser->code_capacity, sizeof instruction));
  }
  instruction.guard = parser->statement.guard;
  instruction.is_guard_negated = parser->statement.is_guard_negated;
  instruction.only_moves = parser->statement.only_moves;
  instruction.position = parser->blamed - module->text;
  instruction.is_branch_target = parser->is_at_label;
  parser->is_at_label = false;
  module->code[parser->code_count++] = instruction;
}

void ptx_emit_with_list(ptx_parser *parser, ptx_instruction instruction, const ptx_slot *list,
                        size_t count, size_t result_count) {
  instruction.list = PTX_NEW(parser, &parser->module->arena, ptx_slot, count);
  memcpy(instruction.list, list, count * sizeof *list);
  instruction.list_count = count;
  instruction.list_result_count = result_count;
  ptx_emit(parser, instruction);
}

ptx_slot ptx_emit_operation(ptx_parser *parser, const ptx_operation *operation,
                            ptx_instruction instruction) {
  instruction.kind = instruction.rounding ? PTX_COMPUTE_ROUNDED : PTX_COMPUTE;
  instruction.compute = operation->versions[parser->host_version];
  instruction.result_rows = operation->result_rows;
  if (!instruction.d) instruction.d = ptx_temporary(parser, operation->result_rows);
  ptx_emit(parser, instruction);
  return instruction.d;
}
