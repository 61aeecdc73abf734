/* Integer arithmetic. */
#include "emulator/ptx/instructions/decode.h"

#define MINIMUM(a, b) ((a) < (b) ? (a) : (b))
#define MAXIMUM(a, b) ((a) > (b) ? (a) : (b))

PTX_INLINE int64_t saturated(int64_t value) {
  return MAXIMUM(MINIMUM(value, INT32_MAX), INT32_MIN);
}

PTX_INLINE ptx_pair wide_sum(ptx_pair a, ptx_pair b) {
  return (ptx_pair){a.low + b.low, a.high + b.high + (a.low + b.low < a.low)};
}

PTX_UNIFORM(add_32, u32, a + b);
PTX_UNIFORM(add_64, halves, wide_sum(a, b));
PTX_UNIFORM(subtract_32, u32, a - b);
PTX_UNIFORM(subtract_64, halves, ((ptx_pair){a.low - b.low, a.high - b.high - (a.low < b.low)}));
PTX_UNIFORM(add_saturating, s32, saturated((int64_t)a + b));
PTX_UNIFORM(subtract_saturating, s32, saturated((int64_t)a - b));
/* The high word is the carry or the borrow. */
PTX_MAPPING(add_carrying, u64, u32, (uint64_t)a + b + (c & 1));
PTX_MAPPING(subtract_borrowing, u64, u32, (uint64_t)a - b - (c & 1));

PTX_UNIFORM(multiply_add_32, u32, a *b + c);
PTX_UNIFORM(multiply_add_64, u64, a *b + c);
PTX_MAPPING(multiply_wide_u32, halves, u32, ((ptx_pair){a * b, (uint64_t)a *b >> 32}));
PTX_MAPPING(multiply_wide_s32, s64, s32, (int64_t)a *b);
PTX_MAPPING(scale_wide_u32, halves, u32, ((ptx_pair){a << option, a >> (32 - option)}));
PTX_MAPPING(scale_wide_s32, halves, s32, ((ptx_pair){(uint32_t)a << option, a >> (32 - option)}));
PTX_UNIFORM(multiply_high_u64, u64, (__uint128_t)a *b >> 64);
PTX_UNIFORM(multiply_high_s64, s64, (__int128_t)a *b >> 64);

PTX_INLINE int64_t field_of(uint32_t word, unsigned position, unsigned bits, bool is_signed) {
  word <<= 32 - position - bits;
  return is_signed ? (int32_t)word >> (32 - bits) : (int64_t)(word >> (32 - bits));
}

enum { A_IS_SIGNED = 1, B_IS_SIGNED = 2, IS_HIGH = 4, HAS_TWO_TERMS = 8 };

PTX_INLINE uint32_t dot(uint32_t a, uint32_t b, uint32_t option) {
  unsigned count = option & HAS_TWO_TERMS ? 2 : 4, bits = 32 / count,
           start = option & IS_HIGH ? 16 : 0;
  int64_t sum = 0;
  for (unsigned i = 0; i < count; i++)
    sum += field_of(a, i * bits, bits, option & A_IS_SIGNED) *
           field_of(b, start + i * 8, 8, option & B_IS_SIGNED);
  return sum;
}

PTX_UNIFORM(dot_product, u32, dot(a, b, option) + c);
PTX_UNIFORM(multiply_24, u32,
            field_of(a, 0, 24, option &A_IS_SIGNED) * field_of(b, 0, 24, option &A_IS_SIGNED) >>
                (option & IS_HIGH ? 16 : 0));

/* The ISA leaves division by zero to the machine; this one gives all ones. */
#define ORDERED(view, unsigned_view, is_minus_one)                      \
  PTX_UNIFORM(minimum_##view, view, MINIMUM(a, b));                     \
  PTX_UNIFORM(maximum_##view, view, MAXIMUM(a, b));                     \
  PTX_UNIFORM(quotient_##view, view,                                    \
              !b             ? (ptx_##view) - 1                         \
              : is_minus_one ? (ptx_##view)(0 - (ptx_##unsigned_view)a) \
                             : a / b);                                  \
  PTX_UNIFORM(remainder_##view, view, !b ? (ptx_##view) - 1 : is_minus_one ? 0 : a % b)
ORDERED(u32, u32, false);
ORDERED(s32, u32, b == -1);
ORDERED(u64, u64, false);
ORDERED(s64, u64, b == -1);

enum { MIN, MAX, DIV, REM };

static ptx_slot emit_ordered(ptx_parser *parser, int variant, ptx_type type, ptx_slot a,
                             ptx_slot b) {
#define BY_TYPE(name)                                        \
  {                                                          \
    {&name##_u32, &name##_s32}, { &name##_u64, &name##_s64 } \
  }
  static const ptx_operation *const operations[][2][2] = {BY_TYPE(minimum), BY_TYPE(maximum),
                                                          BY_TYPE(quotient), BY_TYPE(remainder)};
  return PTX_EMIT(parser, operations[variant][ptx_is_wide(type)][ptx_is_signed(type)],
                  .a = ptx_extend(parser, a, type), .b = ptx_extend(parser, b, type));
}

static ptx_slot emit_sum(ptx_parser *parser, bool subtracts, ptx_type type, ptx_slot a,
                         ptx_slot b) {
  static const ptx_operation *const operations[2][2] = {{&add_32, &add_64},
                                                        {&subtract_32, &subtract_64}};
  return PTX_EMIT(parser, operations[subtracts][ptx_is_wide(type)], .a = a, .b = b);
}

ptx_slot ptx_add_offset(ptx_parser *parser, ptx_slot wide_value, uint64_t offset) {
  if (!offset) return wide_value;
  return emit_sum(parser, false, PTX_U64, wide_value, ptx_constant(parser, offset));
}

enum {
  SUBTRACTS = 1,
  READS_CARRY = 2,
  WRITES_CARRY = 4,
  SATURATES = 8,
  ADDS = 16,
  HAS_24_BITS = 32
};

static ptx_slot emit_carrying_sum(ptx_parser *parser, int flags, ptx_type type, ptx_slot a,
                                  ptx_slot b) {
  ptx_forbid(parser, !ptx_is_in(type, PTX_LONG_TYPES) || flags & SATURATES);
  if (!parser->carry) parser->carry = ptx_register_slot(parser, ptx_add_registers(parser, 1), 1);
  ptx_slot carry = flags & READS_CARRY ? parser->carry : 0, words[2] = {0};
  for (unsigned i = 0; i < ptx_rows(type); i++) {
    words[i] = PTX_EMIT(parser, flags & SUBTRACTS ? &subtract_borrowing : &add_carrying,
                        .a = ptx_word(a, i), .b = ptx_word(b, i), .c = carry);
    carry = ptx_word(words[i], 1);
  }
  if (flags & WRITES_CARRY) ptx_emit_copy(parser, parser->carry, carry, 1);
  return ptx_is_wide(type) ? ptx_join(parser, words[0], words[1]) : words[0];
}

/* The last step of add, sub and mad, with the modifiers that they share. */
static ptx_slot finish_sum(ptx_parser *parser, int flags, ptx_type type, ptx_slot a, ptx_slot b) {
  if (flags & (READS_CARRY | WRITES_CARRY)) return emit_carrying_sum(parser, flags, type, a, b);
  if (!(flags & SATURATES)) return emit_sum(parser, flags & SUBTRACTS, type, a, b);
  ptx_forbid(parser, type != PTX_S32);
  return PTX_EMIT(parser, flags & SUBTRACTS ? &subtract_saturating : &add_saturating, .a = a,
                  .b = b);
}

static int take_sum_flags(ptx_parser *parser) {
  return ptx_take(parser, "cc") * WRITES_CARRY | ptx_take(parser, "sat") * SATURATES;
}

static ptx_type expect_type_or_pair(ptx_parser *parser, bool allows_pairs) {
  ptx_type_set pairs = allows_pairs ? PTX_SET(S16X2) | PTX_SET(U16X2) : 0;
  ptx_type type = ptx_expect_type(parser, PTX_INTEGER_TYPES | pairs);
  ptx_require(parser, ptx_is_pair(type), 90);
  ptx_expect_operands(parser, 3);
  return type;
}

static void decode_sum(ptx_parser *parser, int flags) {
  flags |= take_sum_flags(parser);
  ptx_type type = expect_type_or_pair(parser, !flags);
  ptx_slot a = ptx_source(parser, 1, type), b = ptx_source(parser, 2, type);
  ptx_slot value = finish_sum(parser, flags, type, a, b);
  if (ptx_is_pair(type)) {
    ptx_slot high =
        emit_sum(parser, false, type, ptx_shift_down(parser, a, 16), ptx_shift_down(parser, b, 16));
    value = ptx_stack(parser, value, high, 16);
  }
  ptx_assign_result(parser, type, value);
}

static void decode_ordered(ptx_parser *parser, int variant) {
  bool rectifies = variant <= MAX && ptx_take_since(parser, "relu", 90);
  ptx_type type = expect_type_or_pair(parser, variant <= MAX), element = ptx_element(type);
  ptx_forbid(parser, rectifies && type != PTX_S32 && type != PTX_S16X2);
  ptx_slot a = ptx_source(parser, 1, type), b = ptx_source(parser, 2, type), value = 0;
  for (unsigned position = 0; position < ptx_bits(type); position += ptx_bits(element)) {
    ptx_slot part = emit_ordered(parser, variant, element, ptx_shift_down(parser, a, position),
                                 ptx_shift_down(parser, b, position));
    if (rectifies) part = emit_ordered(parser, MAX, PTX_S32, part, 0);
    value = position ? ptx_stack(parser, value, part, position) : part;
  }
  ptx_assign_result(parser, type, value);
}

static void decode_sign(ptx_parser *parser, int is_absolute) {
  ptx_type type = ptx_expect_type(parser, PTX_SIGNED_TYPES);
  ptx_expect_operands(parser, 2);
  ptx_slot a = ptx_source(parser, 1, type), negated = emit_sum(parser, true, type, 0, a);
  ptx_assign_result(parser, type,
                    is_absolute ? emit_ordered(parser, MAX, type, a, negated) : negated);
}

static void decode_sad(ptx_parser *parser, int variant) {
  (void)variant;
  ptx_type type = ptx_expect_type(parser, PTX_INTEGER_TYPES);
  ptx_expect_operands(parser, 4);
  ptx_slot a = ptx_source(parser, 1, type), b = ptx_source(parser, 2, type);
  ptx_slot distance = emit_sum(parser, true, type, emit_ordered(parser, MAX, type, a, b),
                               emit_ordered(parser, MIN, type, a, b));
  ptx_assign_result(parser, type,
                    emit_sum(parser, false, type, distance, ptx_source(parser, 3, type)));
}

/* The whole product of 16-bit or 32-bit values. Most turn an index into a byte offset. */
static ptx_slot emit_wide_product(ptx_parser *parser, ptx_type type, ptx_slot a, ptx_slot b) {
  bool is_signed = ptx_is_signed(type);
  if (ptx_bits(type) == 16)
    return PTX_EMIT(parser, &multiply_add_32, .a = ptx_extend(parser, a, type),
                    .b = ptx_extend(parser, b, type));
  const ptx_operand *factor = ptx_operand_at(parser, 2);
  if (factor->kind == PTX_OPERAND_INTEGER && factor->value > 1 && factor->value < INT32_MAX &&
      !(factor->value & (factor->value - 1)))
    return PTX_EMIT(parser, is_signed ? &scale_wide_s32 : &scale_wide_u32, .a = a,
                    .option = __builtin_ctzll(factor->value));
  return PTX_EMIT(parser, is_signed ? &multiply_wide_s32 : &multiply_wide_u32, .a = a, .b = b);
}

static ptx_slot emit_high_product(ptx_parser *parser, ptx_type type, ptx_slot a, ptx_slot b) {
  if (ptx_is_wide(type))
    return PTX_EMIT(parser, ptx_is_signed(type) ? &multiply_high_s64 : &multiply_high_u64, .a = a,
                    .b = b);
  ptx_slot product = emit_wide_product(parser, type, a, b);
  return ptx_bits(type) == 16 ? ptx_shift_down(parser, product, 16) : ptx_word(product, 1);
}

static void decode_product(ptx_parser *parser, int flags) {
  enum { LOW, HIGH, WIDE } part = ptx_expect_choice(parser, "lo hi wide");
  if (flags & ADDS) flags |= take_sum_flags(parser);
  ptx_type type = ptx_expect_type(parser, flags & HAS_24_BITS ? PTX_WORD_TYPES : PTX_INTEGER_TYPES);
  ptx_forbid(parser, part == WIDE && (ptx_is_wide(type) || flags & ~ADDS));
  ptx_forbid(parser,
             (flags & SATURATES && part != HIGH) || (flags & HAS_24_BITS && flags & WRITES_CARRY));
  ptx_expect_operands(parser, flags & ADDS ? 4 : 3);
  ptx_type result = part != WIDE ? type : ptx_bits(type) == 16 ? PTX_B32 : PTX_B64;
  ptx_slot a = ptx_source(parser, 1, type), b = ptx_source(parser, 2, type), value;
  ptx_slot c = flags & ADDS ? ptx_source(parser, 3, result) : 0;
  bool is_fused = part == LOW && flags == ADDS;
  if (flags & HAS_24_BITS) {
    value = PTX_EMIT(parser, &multiply_24, .a = a, .b = b,
                     .option = ptx_is_signed(type) * A_IS_SIGNED | (part == HIGH) * IS_HIGH);
  } else if (part == LOW) {
    value = PTX_EMIT(parser, ptx_is_wide(type) ? &multiply_add_64 : &multiply_add_32, .a = a,
                     .b = b, .c = is_fused ? c : 0);
  } else {
    value = (part == HIGH ? emit_high_product : emit_wide_product)(parser, type, a, b);
  }
  if (flags & ADDS && !is_fused) value = finish_sum(parser, flags, result, value, c);
  ptx_assign_result(parser, result, value);
}

static void decode_dot(ptx_parser *parser, int option) {
  if (option & HAS_TWO_TERMS) option |= ptx_expect_choice(parser, "lo hi") * IS_HIGH;
  option |= ptx_is_signed(ptx_expect_type(parser, PTX_WORD_TYPES)) * A_IS_SIGNED;
  option |= ptx_is_signed(ptx_expect_type(parser, PTX_WORD_TYPES)) * B_IS_SIGNED;
  ptx_expect_operands(parser, 4);
  ptx_assign_result(parser, PTX_B32,
                    PTX_EMIT(parser, &dot_product, .a = ptx_source(parser, 1, PTX_B32),
                             .b = ptx_source(parser, 2, PTX_B32),
                             .c = ptx_source(parser, 3, PTX_B32), .option = option));
}

const ptx_opcode ptx_integer_opcodes[] = {{"add", decode_sum, 0},
                                          {"sub", decode_sum, SUBTRACTS},
                                          {"mul", decode_product, 0},
                                          {"mad", decode_product, ADDS},
                                          {"addc", decode_sum, READS_CARRY},
                                          {"subc", decode_sum, SUBTRACTS | READS_CARRY},
                                          {"madc", decode_product, ADDS | READS_CARRY},
                                          {"mul24", decode_product, HAS_24_BITS},
                                          {"mad24", decode_product, ADDS | HAS_24_BITS},
                                          {"min", decode_ordered, MIN},
                                          {"max", decode_ordered, MAX},
                                          {"div", decode_ordered, DIV},
                                          {"rem", decode_ordered, REM},
                                          {"neg", decode_sign, false},
                                          {"abs", decode_sign, true},
                                          {"sad", decode_sad, 0},
                                          {"dp4a", decode_dot, 0},
                                          {"dp2a", decode_dot, HAS_TWO_TERMS},
                                          {0}};
