/* Bitwise logic and shifts. */
#include "emulator/ptx/instructions/decode.h"

#define LOGIC(name, operator)                                                                 \
  PTX_UNIFORM(name##_32, u32, a operator b);                                                  \
  PTX_UNIFORM(name##_64, halves, ((ptx_pair){a.low operator b.low, a.high operator b.high})); \
  PTX_DEFINE_OPERATION(name##_predicates, 0, (void)c_row; *d_row = *a_row operator* b_row)
LOGIC(bit_and, &);
LOGIC(bit_or, |);
LOGIC(bit_xor, ^);

/* One step of a truth table: `input` chooses between two halves of it. */
PTX_INLINE uint32_t multiplex(uint32_t input, uint32_t if_set, uint32_t if_clear) {
  return (input & if_set) | (~input & if_clear);
}

PTX_INLINE uint32_t look_up_two(uint32_t b, uint32_t c, uint32_t table) {
  return multiplex(b, multiplex(c, ptx_spread(table & 8), ptx_spread(table & 4)),
                   multiplex(c, ptx_spread(table & 2), ptx_spread(table & 1)));
}

PTX_UNIFORM(look_up, u32, multiplex(a, look_up_two(b, c, option >> 4), look_up_two(b, c, option)));
PTX_UNIFORM(is_zero_32, u32, !(a & option));
PTX_UNIFORM(is_zero_64, u64, !a);

/* Distances past the width shift every bit out. */
PTX_INLINE uint32_t left(uint32_t value, uint32_t distance) {
  return value << (distance & 31) & ptx_spread(distance < 32);
}

PTX_INLINE uint32_t right(uint32_t value, uint32_t distance) {
  return value >> (distance & 31) & ptx_spread(distance < 32);
}

PTX_INLINE ptx_pair wide_left(ptx_pair value, uint32_t distance) {
  return (ptx_pair){left(value.low, distance), left(value.high, distance) |
                                                   right(value.low, 32 - distance) |
                                                   left(value.low, distance - 32)};
}

/* `sign` is all ones to shift ones in. */
PTX_INLINE ptx_pair wide_right(ptx_pair value, uint32_t distance, uint32_t sign) {
  uint32_t low = value.low ^ sign, high = value.high ^ sign;
  low = right(low, distance) | left(high, 32 - distance) | right(high, distance - 32);
  return (ptx_pair){low ^ sign, right(high, distance) ^ sign};
}

PTX_UNIFORM(shift_left_32, u32, left(a, b));
PTX_UNIFORM(shift_left_by_constant, u32, a << option);
PTX_UNIFORM(shift_right_u32, u32, right(a, b));
PTX_OPERATION(shift_right_s32, s32, s32, u32, u32, a >> (b < 31 ? b : 31));
PTX_OPERATION(shift_left_64, halves, halves, u32, u32, wide_left(a, b));
PTX_OPERATION(shift_right_64, halves, halves, u32, u32,
              wide_right(a, b, option &ptx_spread(a.high &PTX_SIGN_BIT)));

/* `option` is 31 to wrap the distance, or all ones to clamp it. */
PTX_INLINE uint32_t funnel_distance(uint32_t distance, uint32_t option) {
  return (distance & option) < 32 ? distance & option : 32;
}

PTX_UNIFORM(funnel_left, u32,
            left(b, funnel_distance(c, option)) | right(a, 32 - funnel_distance(c, option)));
PTX_UNIFORM(funnel_right, u32,
            right(a, funnel_distance(c, option)) | left(b, 32 - funnel_distance(c, option)));

ptx_slot ptx_logic(ptx_parser *parser, int operation, ptx_type type, ptx_slot a, ptx_slot b) {
  static const ptx_operation *const by_rows[][3] = {
      {&bit_and_predicates, &bit_and_32, &bit_and_64},
      {&bit_or_predicates, &bit_or_32, &bit_or_64},
      {&bit_xor_predicates, &bit_xor_32, &bit_xor_64}};
  return PTX_EMIT(parser, by_rows[operation][ptx_rows(type)], .a = a, .b = b);
}

ptx_slot ptx_invert(ptx_parser *parser, ptx_slot predicate) {
  return ptx_logic(parser, PTX_XOR, PTX_PRED, predicate, ptx_constant(parser, PTX_ALL_LANES));
}

enum { NOT = PTX_XOR + 1 };

static void decode_logic(ptx_parser *parser, int operation) {
  ptx_type type = ptx_expect_type(parser, PTX_BIT_TYPES | PTX_SET(PRED));
  ptx_expect_operands(parser, operation == NOT ? 2 : 3);
  ptx_slot a = ptx_source(parser, 1, type);
  ptx_slot b = operation == NOT ? ptx_constant(parser, UINT64_MAX) : ptx_source(parser, 2, type);
  ptx_assign_result(parser, type,
                    ptx_logic(parser, operation == NOT ? PTX_XOR : operation, type, a, b));
}

static void decode_cnot(ptx_parser *parser, int variant) {
  (void)variant;
  ptx_type type = ptx_expect_type(parser, PTX_BIT_TYPES);
  ptx_expect_operands(parser, 2);
  ptx_assign_result(parser, type,
                    PTX_EMIT(parser, type == PTX_B64 ? &is_zero_64 : &is_zero_32,
                             .a = ptx_source(parser, 1, type),
                             .option = type == PTX_B16 ? UINT16_MAX : UINT32_MAX));
}

static void decode_lop3(ptx_parser *parser, int variant) {
  (void)variant;
  int combination = ptx_take_choice(parser, "and or");
  ptx_expect_type(parser, PTX_SET(B32));
  ptx_expect_operands(parser, combination < 0 ? 5 : 6);
  ptx_slot value =
      PTX_EMIT(parser, &look_up, .a = ptx_source(parser, 1, PTX_B32),
               .b = ptx_source(parser, 2, PTX_B32), .c = ptx_source(parser, 3, PTX_B32),
               .option = ptx_immediate(parser, ptx_operand_at(parser, 4), UINT8_MAX));
  const ptx_operand *target = ptx_operand_at(parser, 0);
  if (combination < 0) {
    ptx_assign(parser, target, PTX_B32, value);
    return;
  }
  if (target->kind != PTX_OPERAND_BOTH) ptx_fail(parser, "expected two results, as in d|p");
  ptx_slot flag = ptx_word_to_predicate(parser, value);
  flag = ptx_logic(parser, combination, PTX_PRED, flag, ptx_source(parser, 5, PTX_PRED));
  ptx_assign(parser, &target->items[0], PTX_B32, value);
  ptx_assign(parser, &target->items[1], PTX_PRED, flag);
}

static void decode_shift(ptx_parser *parser, int is_right) {
  ptx_type type = ptx_expect_type(parser, PTX_BIT_TYPES | (is_right ? PTX_INTEGER_TYPES : 0));
  ptx_expect_operands(parser, 3);
  const ptx_operand *distance = ptx_operand_at(parser, 2);
  bool is_constant = distance->kind == PTX_OPERAND_INTEGER && distance->value < 32;
  ptx_slot a = ptx_source(parser, 1, type), b = ptx_read(parser, distance, PTX_U32), value;
  if (is_right) a = ptx_extend(parser, a, type);
  if (ptx_is_wide(type)) {
    value = PTX_EMIT(parser, is_right ? &shift_right_64 : &shift_left_64, .a = a, .b = b,
                     .option = ptx_spread(ptx_is_signed(type)));
  } else if (!is_right) {
    value = PTX_EMIT(parser, is_constant ? &shift_left_by_constant : &shift_left_32, .a = a, .b = b,
                     .option = distance->value);
  } else if (is_constant && !ptx_is_signed(type)) {
    value = ptx_shift_down(parser, a, distance->value);
  } else {
    value =
        PTX_EMIT(parser, ptx_is_signed(type) ? &shift_right_s32 : &shift_right_u32, .a = a, .b = b);
  }
  ptx_assign_result(parser, type, value);
}

static void decode_shf(ptx_parser *parser, int variant) {
  (void)variant;
  bool is_right = ptx_expect_choice(parser, "l r");
  bool wraps = ptx_expect_choice(parser, "clamp wrap");
  ptx_expect_type(parser, PTX_SET(B32));
  ptx_expect_operands(parser, 4);
  ptx_assign_result(
      parser, PTX_B32,
      PTX_EMIT(parser, is_right ? &funnel_right : &funnel_left, .a = ptx_source(parser, 1, PTX_B32),
               .b = ptx_source(parser, 2, PTX_B32), .c = ptx_source(parser, 3, PTX_U32),
               .option = wraps ? 31 : UINT32_MAX));
}

const ptx_opcode ptx_logic_opcodes[] = {
    {"and", decode_logic, PTX_AND}, {"or", decode_logic, PTX_OR},
    {"xor", decode_logic, PTX_XOR}, {"not", decode_logic, NOT},
    {"shl", decode_shift, false},   {"shr", decode_shift, true},
    {"shf", decode_shf, 0},         {"cnot", decode_cnot, 0},
    {"lop3", decode_lop3, 0},       {0}};
