/* mov, and the moving of bits within and between words that other families need. */
#include "emulator/ptx/instructions/decode.h"

PTX_UNIFORM(copy_32, u32, a);
PTX_UNIFORM(copy_64, halves, a);
PTX_MAPPING(join, halves, u32, ((ptx_pair){a, b}));
PTX_MAPPING(sign_extend_64, halves, s32, ((ptx_pair){a, a >> 31}));
PTX_UNIFORM(shift_down, u32, a >> option);
PTX_UNIFORM(stack, u32, (a & ((1u << option) - 1)) | b << option);
PTX_UNIFORM(sign_extend, u32, (int32_t)(a << option) >> option);

void ptx_emit_copy(ptx_parser *parser, ptx_slot target, ptx_slot value, unsigned rows) {
  if (rows == 0) {
    ptx_logic(parser, PTX_OR, PTX_PRED, value, 0);
    parser->module->code[parser->code_count - 1].d = target;
  }
  for (unsigned row = 0; row < rows; row += 2)
    PTX_EMIT(parser, rows == 1 ? &copy_32 : &copy_64, .d = ptx_word(target, row),
             .a = ptx_word(value, row));
}

ptx_slot ptx_join(ptx_parser *parser, ptx_slot low, ptx_slot high) {
  return PTX_EMIT(parser, &join, .a = low, .b = high);
}

ptx_slot ptx_shift_down(ptx_parser *parser, ptx_slot word, unsigned position) {
  return position ? PTX_EMIT(parser, &shift_down, .a = word, .option = position) : word;
}

ptx_slot ptx_stack(ptx_parser *parser, ptx_slot low, ptx_slot high, unsigned bits) {
  return PTX_EMIT(parser, &stack, .a = low, .b = high, .option = bits);
}

ptx_slot ptx_extend(ptx_parser *parser, ptx_slot value, ptx_type type) {
  if (ptx_bits(type) >= 32) return value;
  if (!ptx_is_signed(type)) return ptx_stack(parser, value, 0, ptx_bits(type));
  return PTX_EMIT(parser, &sign_extend, .a = value, .option = 32 - ptx_bits(type));
}

ptx_slot ptx_extend_wide(ptx_parser *parser, ptx_slot value, ptx_type type) {
  if (ptx_is_wide(type)) return value;
  return PTX_EMIT(parser, ptx_is_signed(type) ? &sign_extend_64 : &join,
                  .a = ptx_extend(parser, value, type));
}

size_t ptx_pack(ptx_parser *parser, const ptx_operand *items, size_t count, ptx_type type,
                bool is_loose, ptx_slot *out_words) {
  ptx_slot word = 0;
  for (size_t i = 0; i < count; i++) {
    ptx_slot value = (is_loose ? ptx_read_loosely : ptx_read)(parser, &items[i], type);
    size_t position = i * ptx_bits(type);
    word = position % 32 ? ptx_stack(parser, word, value, position % 32) : value;
    for (unsigned row = 0; row < ptx_rows(type); row++)
      out_words[position / 32 + row] = ptx_word(word, row);
  }
  return (count * ptx_bits(type) + 31) / 32;
}

void ptx_unpack(ptx_parser *parser, const ptx_operand *items, size_t count, ptx_type type,
                bool is_loose, const ptx_slot *words) {
  /* Downwards, since the lowest element of a word is the word itself, which it may use up. */
  for (size_t i = count; i-- > 0;) {
    if (items[i].kind == PTX_OPERAND_SINK) continue;
    size_t position = i * ptx_bits(type);
    ptx_slot value = ptx_shift_down(parser, words[position / 32], position % 32);
    (is_loose ? ptx_assign_loosely : ptx_assign)(parser, &items[i], type, value);
  }
}

static ptx_type element_of_vector(ptx_parser *parser, const ptx_operand *vector, ptx_type whole) {
  static const ptx_type types[] = {PTX_B8, PTX_B16, PTX_B32, PTX_B64};
  if (ptx_is_in(whole, PTX_BIT_TYPES | PTX_SET(B128)) && (vector->count == 2 || vector->count == 4))
    for (size_t i = 0; i < 4; i++)
      if (ptx_bits(types[i]) * vector->count == ptx_bits(whole)) return types[i];
  ptx_fail(parser, "the vector does not fit the type");
}

static ptx_slot read_movable(ptx_parser *parser, const ptx_operand *source, ptx_type type) {
  if (source->kind == PTX_OPERAND_NAME) {
    ptx_forbid(parser, !ptx_is_in(type, PTX_BIT_TYPES | PTX_INTEGER_TYPES | PTX_SET(PRED)));
    if (!source->symbol) return ptx_read_special_register(parser, source, type);
    ptx_forbid(parser, ptx_bits(type) < 32);
    return ptx_variable_address(parser, source);
  }
  if (source->kind != PTX_OPERAND_VECTOR) return ptx_read(parser, source, type);
  if (source->count == 1) return ptx_read(parser, source->items, type);
  ptx_slot words[4] = {0};
  size_t count = ptx_pack(parser, source->items, source->count,
                          element_of_vector(parser, source, type), false, words);
  if (count <= 2) return count == 1 ? words[0] : ptx_join(parser, words[0], words[1]);
  ptx_slot whole = ptx_temporary(parser, count);
  for (unsigned i = 0; i < count; i++) ptx_emit_copy(parser, ptx_word(whole, i), words[i], 1);
  return whole;
}

static void decode_mov(ptx_parser *parser, int variant) {
  (void)variant;
  ptx_type type = ptx_expect_type(parser, PTX_PLAIN_TYPES | PTX_SET(PRED) | PTX_SET(B128));
  ptx_expect_operands(parser, 2);
  const ptx_operand *target = ptx_operand_at(parser, 0);
  ptx_slot value = read_movable(parser, ptx_operand_at(parser, 1), type);
  if (target->kind != PTX_OPERAND_VECTOR || target->count == 1) {
    ptx_assign(parser, ptx_items(parser, target, 1), type, value);
    return;
  }
  ptx_slot words[] = {value, ptx_word(value, 1), ptx_word(value, 2), ptx_word(value, 3)};
  ptx_unpack(parser, target->items, target->count, element_of_vector(parser, target, type), false,
             words);
}

const ptx_opcode ptx_move_opcodes[] = {{"mov", decode_mov, 0}, {0}};
