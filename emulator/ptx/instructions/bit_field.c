/* Counting, finding and rearranging bits and bytes. Most work on 64 bits, whatever their type. */
#include "emulator/ptx/instructions/decode.h"

PTX_INLINE uint64_t low_bits(uint32_t count) {
  return count < 64 ? ((uint64_t)1 << count) - 1 : UINT64_MAX;
}

PTX_INLINE uint32_t bit_length(uint64_t value) { return value ? 64 - __builtin_clzll(value) : 0; }

PTX_INLINE uint64_t reverse(uint64_t value) {
  value = __builtin_bswap64(value);
  value = (value & 0x0F0F0F0F0F0F0F0F) << 4 | (value >> 4 & 0x0F0F0F0F0F0F0F0F);
  value = (value & 0x3333333333333333) << 2 | (value >> 2 & 0x3333333333333333);
  return (value & 0x5555555555555555) << 1 | (value >> 1 & 0x5555555555555555);
}

enum { IS_SIGNED = 1, GIVES_SHIFT = 128, WIDTHS = 32 | 64 };

PTX_INLINE uint32_t find_top(uint64_t value, uint32_t option) {
  uint32_t length = bit_length(option & IS_SIGNED && value >> 63 ? ~value : value);
  return length && option & GIVES_SHIFT ? (option & WIDTHS) - length : length - 1;
}

PTX_INLINE uint32_t find_nth(uint32_t mask, uint32_t base, int32_t offset) {
  if (!offset) return base < 32 && mask >> base & 1 ? base : UINT32_MAX;
  for (int32_t step = offset > 0 ? 1 : -1; base < 32; base += step) {
    if (mask >> base & 1) offset -= step;
    if (!offset) return base;
  }
  return UINT32_MAX;
}

/* A signed value has its sign in every bit past its width, as the ISA asks. */
PTX_INLINE uint64_t extract(uint64_t value, uint32_t position, uint32_t length, bool is_signed) {
  uint64_t sign = is_signed && value >> 63 ? UINT64_MAX : 0;
  uint64_t field = position < 64 ? (value ^ sign) >> position ^ sign : sign;
  bool is_negative = is_signed && length && length <= 64 && field >> (length - 1) & 1;
  return is_negative ? field | ~low_bits(length) : field & low_bits(length);
}

PTX_INLINE uint32_t extract_short(uint32_t value, uint32_t end, uint32_t length, bool is_signed) {
  value <<= 32 - end;
  return is_signed ? (uint32_t)((int32_t)value >> (32 - length)) : value >> (32 - length);
}

/* `place` has the position in its lowest byte and the length in the next. */
PTX_INLINE uint64_t insert(uint64_t field, uint64_t base, uint32_t place) {
  uint32_t position = place & 0xFF;
  if (position >= 64) return base;
  uint64_t mask = low_bits(place >> 8 & 0xFF) << position;
  return (field << position & mask) | (base & ~mask);
}

PTX_INLINE uint32_t permute_byte(uint32_t a, uint32_t b, uint32_t selector) {
  uint32_t byte = ptx_choose(selector & 4, b, a) >> 8 * (selector & 3);
  return ptx_choose(selector & 8, ptx_spread(byte & 0x80), byte) & 0xFF;
}

PTX_MAPPING(population, u32, u64, __builtin_popcountll(a));
PTX_MAPPING(leading_zeros, u32, u64, option - bit_length(a));
PTX_MAPPING(top_bit, u32, u64, find_top(a, option));
PTX_UNIFORM(reversal, u64, reverse(a) >> (64 - option));
PTX_OPERATION(nth_bit, u32, u32, u32, s32, find_nth(a, b, c));
PTX_OPERATION(extraction, u64, u64, u32, u32, extract(a, b & 0xFF, c & 0xFF, option));
PTX_UNIFORM(short_extraction, u32, extract_short(a, option >> 8 & 63, option >> 16, option & 1));
PTX_OPERATION(insertion, u64, u64, u64, u32, insert(a, b, c));
PTX_UNIFORM(field_mask, u32, (a & option) < 32 ? low_bits(b & option) << (a & option) : 0);
PTX_UNIFORM(zero_extension, u32, a &low_bits(b &option));
PTX_UNIFORM(sign_extension, u32, extract((int32_t)a, 0, b &option, true));
PTX_UNIFORM(permutation, u32,
            permute_byte(a, b, c) | permute_byte(a, b, c >> 4) << 8 |
                permute_byte(a, b, c >> 8) << 16 | permute_byte(a, b, c >> 12) << 24);

/* The general selector that each mode of prmt makes of the two lowest bits of its own. */
static const uint16_t mode_selectors[][4] = {
    {0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
    {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
    {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};
PTX_UNIFORM(mode_selector, u32, mode_selectors[option][a & 3]);

static ptx_slot wide_source(ptx_parser *parser, size_t index, ptx_type type) {
  return ptx_extend_wide(parser, ptx_source(parser, index, type), type);
}

enum { POPC, CLZ, BREV, BFIND };

static void decode_scan(ptx_parser *parser, int variant) {
  static const ptx_operation *const operations[] = {&population, &leading_zeros, &reversal,
                                                    &top_bit};
  bool gives_shift = variant == BFIND && ptx_take(parser, "shiftamt");
  ptx_type type =
      ptx_expect_type(parser, variant == BFIND ? PTX_LONG_TYPES : PTX_SET(B32) | PTX_SET(B64));
  ptx_expect_operands(parser, 2);
  uint32_t option = ptx_bits(type) | ptx_is_signed(type) * IS_SIGNED | gives_shift * GIVES_SHIFT;
  ptx_assign_result(
      parser, variant == BREV ? type : PTX_U32,
      PTX_EMIT(parser, operations[variant], .a = wide_source(parser, 1, type), .option = option));
}

static void decode_bfe(ptx_parser *parser, int variant) {
  (void)variant;
  ptx_type type = ptx_expect_type(parser, PTX_LONG_TYPES);
  ptx_expect_operands(parser, 4);
  const ptx_operand *position = ptx_operand_at(parser, 2), *length = ptx_operand_at(parser, 3);
  ptx_slot value;
  if (!ptx_is_wide(type) && position->kind == PTX_OPERAND_INTEGER && position->value < 32 &&
      length->kind == PTX_OPERAND_INTEGER && length->value - 1 < 32 - position->value) {
    uint32_t end = position->value + length->value;
    value = PTX_EMIT(parser, &short_extraction, .a = ptx_source(parser, 1, type),
                     .option = length->value << 16 | end << 8 | ptx_is_signed(type));
  } else {
    value = PTX_EMIT(parser, &extraction, .a = wide_source(parser, 1, type),
                     .b = ptx_read(parser, position, PTX_U32),
                     .c = ptx_read(parser, length, PTX_U32), .option = ptx_is_signed(type));
  }
  ptx_assign_result(parser, type, value);
}

static void decode_bfi(ptx_parser *parser, int variant) {
  (void)variant;
  ptx_type type = ptx_expect_type(parser, PTX_SET(B32) | PTX_SET(B64));
  ptx_expect_operands(parser, 5);
  ptx_slot place =
      ptx_stack(parser, ptx_source(parser, 3, PTX_U32), ptx_source(parser, 4, PTX_U32), 8);
  ptx_assign_result(parser, type,
                    PTX_EMIT(parser, &insertion, .a = wide_source(parser, 1, type),
                             .b = wide_source(parser, 2, type), .c = place));
}

enum { BMSK, SZEXT };

static void decode_sized(ptx_parser *parser, int variant) {
  bool wraps = ptx_expect_choice(parser, "clamp wrap");
  ptx_type type = ptx_expect_type(parser, variant == BMSK ? PTX_SET(B32) : PTX_WORD_TYPES);
  ptx_expect_operands(parser, 3);
  const ptx_operation *extension = ptx_is_signed(type) ? &sign_extension : &zero_extension;
  ptx_assign_result(
      parser, type,
      PTX_EMIT(parser, variant == BMSK ? &field_mask : extension, .a = ptx_source(parser, 1, type),
               .b = ptx_source(parser, 2, PTX_U32), .option = wraps ? 31 : UINT32_MAX));
}

enum { PRMT, FNS };

static void decode_selection(ptx_parser *parser, int variant) {
  int mode = variant == PRMT ? ptx_take_choice(parser, "f4e b4e rc8 ecl ecr rc16") : -1;
  ptx_expect_type(parser, PTX_SET(B32));
  ptx_expect_operands(parser, 4);
  ptx_slot selector = ptx_source(parser, 3, PTX_B32);
  if (mode >= 0) selector = PTX_EMIT(parser, &mode_selector, .a = selector, .option = mode);
  ptx_assign_result(parser, PTX_B32,
                    PTX_EMIT(parser, variant == PRMT ? &permutation : &nth_bit,
                             .a = ptx_source(parser, 1, PTX_B32),
                             .b = ptx_source(parser, 2, PTX_B32), .c = selector));
}

const ptx_opcode ptx_bit_field_opcodes[] = {{"bfe", decode_bfe, 0},
                                            {"bfi", decode_bfi, 0},
                                            {"prmt", decode_selection, PRMT},
                                            {"fns", decode_selection, FNS},
                                            {"popc", decode_scan, POPC},
                                            {"clz", decode_scan, CLZ},
                                            {"brev", decode_scan, BREV},
                                            {"bfind", decode_scan, BFIND},
                                            {"bmsk", decode_sized, BMSK},
                                            {"szext", decode_sized, SZEXT},
                                            {0}};
