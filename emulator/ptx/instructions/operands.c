#include "emulator/ptx/instructions/decode.h"

void ptx_expect_operands(ptx_parser *parser, size_t count) {
  if (parser->statement.operand_count == count) return;
  ptx_fail(parser, "this form of the instruction takes %zu operands", count);
}

const ptx_operand *ptx_items(ptx_parser *parser, const ptx_operand *operand, size_t count) {
  bool is_vector = operand->kind == PTX_OPERAND_VECTOR;
  if (count != (is_vector ? operand->count : 1))
    ptx_fail(parser, "expected a vector of %zu operands", count);
  return is_vector ? operand->items : operand;
}

static ptx_slot register_of(ptx_parser *parser, const ptx_operand *operand, ptx_type type,
                            bool may_be_wider) {
  if (operand->kind == PTX_OPERAND_NAME && !operand->symbol)
    ptx_fail_at(parser, "unknown name", operand->token);
  if (operand->kind != PTX_OPERAND_REGISTER)
    ptx_fail_at(parser, "expected a register, not", operand->token);
  unsigned bits = ptx_bits(operand->symbol->type);
  if (may_be_wider ? bits < ptx_bits(type) : bits != ptx_bits(type))
    ptx_fail_at(parser, "wrong size of register:", operand->token);
  return operand->slot;
}

ptx_slot ptx_read(ptx_parser *parser, const ptx_operand *operand, ptx_type type) {
  if (operand->kind >= PTX_OPERAND_INTEGER && operand->kind <= PTX_OPERAND_DOUBLE) {
    ptx_forbid(parser, type == PTX_B128);
    return ptx_constant(parser, ptx_number_bits(parser, operand, type));
  }
  ptx_slot slot = register_of(parser, operand, type, false);
  return operand->is_negated ? ptx_invert(parser, slot) : slot;
}

ptx_slot ptx_read_loosely(ptx_parser *parser, const ptx_operand *operand, ptx_type type) {
  if (operand->kind == PTX_OPERAND_REGISTER) return register_of(parser, operand, type, true);
  return ptx_read(parser, operand, type);
}

uint64_t ptx_immediate(ptx_parser *parser, const ptx_operand *operand, uint64_t maximum) {
  if (operand->kind != PTX_OPERAND_INTEGER || operand->value > maximum)
    ptx_fail_at(parser, "expected a constant in the instruction's range, not", operand->token);
  return operand->value;
}

ptx_slot ptx_target(ptx_parser *parser, const ptx_operand *operand, ptx_type type) {
  if (operand->kind == PTX_OPERAND_SINK) return ptx_temporary(parser, ptx_rows(type));
  if (operand->is_negated) ptx_fail_at(parser, "cannot negate", operand->token);
  return register_of(parser, operand, type, false);
}

void ptx_assign(ptx_parser *parser, const ptx_operand *operand, ptx_type type, ptx_slot value) {
  if (operand->kind == PTX_OPERAND_SINK) return;
  ptx_slot target = ptx_target(parser, operand, type);
  const ptx_register *holder = ptx_slot_register(parser, value);
  if (holder && holder->is_temporary && holder->rows == ptx_rows(type)) {
    ptx_instruction *last = &parser->module->code[parser->code_count - 1];
    if (last->d == value) {
      last->d = target;
      return;
    }
  }
  ptx_emit_copy(parser, target, value, ptx_rows(type));
}

void ptx_assign_loosely(ptx_parser *parser, const ptx_operand *operand, ptx_type type,
                        ptx_slot value) {
  if (operand->kind == PTX_OPERAND_SINK) return;
  register_of(parser, operand, type, true);
  ptx_type held = operand->symbol->type;
  if (ptx_bits(held) > ptx_bits(type)) {
    if (held == PTX_B128) ptx_fail_at(parser, "wrong size of register:", operand->token);
    value = (ptx_is_wide(held) ? ptx_extend_wide : ptx_extend)(parser, value, type);
  }
  ptx_assign(parser, operand, held, value);
}
