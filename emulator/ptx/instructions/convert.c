/* cvt. Rare conversions go by way of wider types, rounding to odd until the last step. */
#include <math.h>

#include "emulator/ptx/instructions/decode.h"

#define ROUNDING(name)                      \
  PTX_UNIFORM(name##_f32, f32, name##f(a)); \
  PTX_UNIFORM(name##_f64, f64, name(a))
ROUNDING(rint);
ROUNDING(trunc);
ROUNDING(floor);
ROUNDING(ceil);

PTX_MAPPING(single_to_double, f64, f32, a);
PTX_MAPPING(double_to_single, f32, f64, (float)a);
PTX_MAPPING(s32_to_single, f32, s32, (float)a);

PTX_INLINE int32_t truncate_single(float value) {
  int32_t whole = (int32_t)(fabsf(value) < 0x1p31f ? value : 0);
  return value >= 0x1p31f ? INT32_MAX : value <= -0x1p31f ? INT32_MIN : whole;
}

PTX_MAPPING(single_to_s32, s32, f32, truncate_single(a));

enum { BITS = 0xFF, IS_SIGNED = 0x100, NAN_GIVES_TOP_BIT = 0x200, ROUNDS_TO_ODD = 0x400 };

PTX_INLINE uint64_t truncate_double(double value, uint32_t option) {
  uint64_t top_bit = (uint64_t)1 << ((option & BITS) - 1);
  double half = (double)top_bit;
  if (isnan(value)) return option & NAN_GIVES_TOP_BIT ? top_bit : 0;
  if (option & IS_SIGNED)
    return value >= half ? top_bit - 1 : value <= -half ? -top_bit : (uint64_t)(int64_t)value;
  return value >= 2 * half ? 2 * top_bit - 1 : value <= 0 ? 0 : (uint64_t)value;
}

/* Both terms are exact, so the sum rounds once, in the host's mode. */
PTX_INLINE double integer_to_double(uint64_t value, uint32_t option) {
  int64_t high = option & IS_SIGNED ? (int64_t)value >> 32 : (int64_t)(value >> 32);
  int64_t low = (uint32_t)value;
  if (option & ROUNDS_TO_ODD && (high >= 1 << 20 || high < -(1 << 20)) && low & 0xFFF)
    low = (low & ~0xFFF) | 0x800;
  return (double)high * 0x1p32 + (double)low;
}

PTX_MAPPING(double_to_integer, u64, f64, truncate_double(a, option));
PTX_MAPPING(wide_to_double, f64, u64, integer_to_double(a, option));
PTX_UNIFORM(clamp_signed, s64, a<b ? b : a> c ? c : a);
PTX_UNIFORM(clamp_unsigned, u64, a > c ? c : a);

#define INTEGERS (PTX_INTEGER_TYPES | PTX_BYTE_TYPES)
#define SCALAR_FLOATS (PTX_FLOAT_TYPES | PTX_SET(F16) | PTX_SET(BF16))
#define EIGHT_BIT_PAIRS (PTX_SET(E4M3X2) | PTX_SET(E5M2X2))
#define SMALL_PAIRS (EIGHT_BIT_PAIRS | PTX_SET(E2M3X2) | PTX_SET(E3M2X2) | PTX_SET(E2M1X2))
#define HALF_PAIRS (PTX_SET(F16X2) | PTX_SET(BF16X2))
#define PAIRS (HALF_PAIRS | SMALL_PAIRS | PTX_SET(UE8M0X2))

typedef struct conversion {
  ptx_type to, from;
  int integer_rounding, float_rounding; /* A ptx_rounding, or -1. */
  bool flushes, saturates, rectifies, stays_finite;
} conversion;

static ptx_slot clamp_integer(ptx_parser *parser, ptx_slot value, ptx_type from, ptx_type to) {
  uint64_t largest = UINT64_MAX >> (64 - ptx_bits(to) + ptx_is_signed(to));
  if (ptx_is_signed(from) && largest > INT64_MAX) largest = INT64_MAX;
  return PTX_EMIT(parser, ptx_is_signed(from) ? &clamp_signed : &clamp_unsigned,
                  .a = ptx_extend_wide(parser, value, from),
                  .b = ptx_constant(parser, ptx_is_signed(to) ? ~largest : 0),
                  .c = ptx_constant(parser, largest));
}

static ptx_slot integer_to_integer(ptx_parser *parser, const conversion *form, ptx_slot value) {
  ptx_forbid(parser, form->integer_rounding >= 0 || form->float_rounding >= 0);
  bool always_fits = ptx_is_signed(form->to) == ptx_is_signed(form->from)
                         ? ptx_bits(form->to) >= ptx_bits(form->from)
                         : ptx_is_signed(form->to) && ptx_bits(form->to) > ptx_bits(form->from);
  ptx_forbid(parser, form->saturates && always_fits);
  if (form->saturates) return clamp_integer(parser, value, form->from, form->to);
  if (ptx_bits(form->to) <= ptx_bits(form->from)) return value;
  return (ptx_is_wide(form->to) ? ptx_extend_wide : ptx_extend)(parser, value, form->from);
}

static ptx_slot round_to_integer(ptx_parser *parser, const conversion *form, ptx_slot value) {
  static const ptx_operation *const operations[][2] = {{&rint_f32, &rint_f64},
                                                       {&trunc_f32, &trunc_f64},
                                                       {&floor_f32, &floor_f64},
                                                       {&ceil_f32, &ceil_f64}};
  return PTX_EMIT(parser, operations[form->integer_rounding][form->from == PTX_F64], .a = value);
}

static ptx_slot read_float(ptx_parser *parser, const conversion *form, ptx_slot value,
                           unsigned part) {
  return ptx_float_element(parser, value, form->from, part, form->flushes && form->from == PTX_F32);
}

static ptx_slot float_to_integer(ptx_parser *parser, const conversion *form, ptx_slot value) {
  ptx_forbid(parser, form->integer_rounding < 0 || form->float_rounding >= 0);
  bool is_double = form->from == PTX_F64;
  value = read_float(parser, form, value, 0);
  if (form->integer_rounding != PTX_TO_ZERO) value = round_to_integer(parser, form, value);
  if (!is_double && form->to == PTX_S32) return PTX_EMIT(parser, &single_to_s32, .a = value);
  if (!is_double) value = PTX_EMIT(parser, &single_to_double, .a = value);
  return PTX_EMIT(parser, &double_to_integer, .a = value,
                  .option = ptx_bits(form->to) | ptx_is_signed(form->to) * IS_SIGNED |
                            (is_double || ptx_is_wide(form->to)) * NAN_GIVES_TOP_BIT);
}

/* From single or double precision to one element of the result. */
static ptx_slot finish_float(ptx_parser *parser, const conversion *form, ptx_slot value,
                             bool is_double, ptx_slot noise) {
  ptx_type to = ptx_element(form->to);
  ptx_rounding rounding = form->float_rounding < 0 ? PTX_TO_NEAREST : form->float_rounding;
  if (form->saturates) value = ptx_saturate(parser, value, is_double);
  if (form->rectifies) value = ptx_rectify(parser, value);
  if (to == PTX_F64) return is_double ? value : PTX_EMIT(parser, &single_to_double, .a = value);
  if (is_double)
    value = to == PTX_F32 ? PTX_EMIT(parser, &double_to_single, .a = value, .rounding = rounding)
                          : ptx_double_to_odd_single(parser, value);
  if (to == PTX_F32) return form->flushes ? ptx_flush(parser, value, to) : value;
  return ptx_from_single(parser, value, to, (ptx_narrowing){rounding, form->stays_finite, noise});
}

static ptx_slot integer_to_float(ptx_parser *parser, const conversion *form, ptx_slot value) {
  ptx_forbid(parser, form->integer_rounding >= 0 || form->float_rounding < 0);
  bool is_short = ptx_bits(form->from) < 32, is_double = form->to == PTX_F64;
  if (is_short || (form->from == PTX_S32 && form->to == PTX_F32)) {
    value = PTX_EMIT(parser, &s32_to_single, .a = ptx_extend(parser, value, form->from),
                     .rounding = form->float_rounding);
    return finish_float(parser, form, value, false, 0);
  }
  value = PTX_EMIT(parser, &wide_to_double, .a = ptx_extend_wide(parser, value, form->from),
                   .option = ptx_is_signed(form->from) * IS_SIGNED | !is_double * ROUNDS_TO_ODD,
                   .rounding = is_double ? form->float_rounding : PTX_TO_NEAREST);
  return finish_float(parser, form, value, true, 0);
}

static ptx_slot float_to_float(ptx_parser *parser, const conversion *form, ptx_slot value) {
  bool narrows = ptx_bits(form->to) < ptx_bits(form->from) || form->to == PTX_TF32;
  bool changes_half = ptx_bits(form->to) == ptx_bits(form->from) && form->to != form->from;
  ptx_forbid(parser, narrows
                         ? form->float_rounding < 0
                         : form->float_rounding >= 0 && !changes_half && form->from != PTX_BF16);
  ptx_forbid(parser, form->integer_rounding >= 0 && form->to != form->from);
  value = read_float(parser, form, value, 0);
  if (form->integer_rounding >= 0) value = round_to_integer(parser, form, value);
  return finish_float(parser, form, value, form->from == PTX_F64, 0);
}

/* From two singles, the first of which goes to the upper half, or from another pair. */
static ptx_slot to_pair(ptx_parser *parser, const conversion *form) {
  bool has_two = form->from == PTX_F32, has_noise = form->float_rounding == PTX_STOCHASTIC;
  ptx_expect_operands(parser, 2 + has_two + has_noise);
  ptx_slot parts[2];
  for (unsigned part = 0; part < 2; part++) {
    ptx_slot value =
        ptx_read_loosely(parser, ptx_operand_at(parser, has_two ? 2 - part : 1), form->from);
    ptx_slot noise =
        has_noise ? ptx_shift_down(parser, ptx_source(parser, 3, PTX_B32), 16 * part) : 0;
    value = read_float(parser, form, value, has_two ? 0 : part);
    parts[part] = finish_float(parser, form, value, false, noise);
  }
  return ptx_stack(parser, parts[0], parts[1], ptx_bits(form->to) / 2);
}

static void check_pair(ptx_parser *parser, const conversion *form) {
  ptx_type to = form->to, from = form->from;
  int rounding = form->float_rounding;
  bool is_legal;
  if (ptx_is_in(to, SMALL_PAIRS)) {
    is_legal = ptx_is_in(from, PTX_SET(F32) | HALF_PAIRS) && !rounding && form->stays_finite;
  } else if (to == PTX_UE8M0X2) {
    is_legal = (from == PTX_F32 || from == PTX_BF16X2) && !form->rectifies &&
               (rounding == PTX_TO_ZERO || rounding == PTX_UPWARD);
  } else if (from == PTX_F32) {
    is_legal = !rounding || rounding == PTX_TO_ZERO || rounding == PTX_STOCHASTIC;
  } else {
    is_legal = !rounding && !form->stays_finite && ptx_is_in(to, HALF_PAIRS) &&
               ptx_is_in(from, SMALL_PAIRS | (to == PTX_BF16X2 ? PTX_SET(UE8M0X2) : 0));
  }
  ptx_forbid(parser, !is_legal || form->integer_rounding >= 0 || form->flushes || form->saturates);
  ptx_type_set both = (ptx_type_set)1 << to | (ptx_type_set)1 << from;
  ptx_require(parser, true, both & EIGHT_BIT_PAIRS ? 89 : 80);
  ptx_require_specific(
      parser, both & PAIRS & ~HALF_PAIRS & ~EIGHT_BIT_PAIRS || rounding == PTX_STOCHASTIC, 100);
}

static void check_scalar(ptx_parser *parser, const conversion *form) {
  ptx_type to = form->to, from = form->from;
  int rounding = form->float_rounding;
  bool is_nearest_or_zero = rounding == PTX_TO_NEAREST || rounding == PTX_TO_ZERO;
  ptx_forbid(parser, form->flushes && to != PTX_F32 && from != PTX_F32);
  ptx_forbid(parser, form->saturates && (to == PTX_BF16 || from == PTX_BF16 || to == PTX_TF32));
  if (to == PTX_TF32) {
    ptx_forbid(parser, form->flushes || (form->rectifies && !is_nearest_or_zero));
    ptx_forbid(parser, from != PTX_F32 || !(is_nearest_or_zero || rounding == PTX_TIES_AWAY));
    ptx_require(parser, true, !is_nearest_or_zero ? 80 : form->stays_finite ? 100 : 90);
    return;
  }
  ptx_forbid(parser, rounding > PTX_UPWARD);
  if (form->rectifies || form->stays_finite)
    ptx_forbid(parser, from != PTX_F32 || !ptx_is_in(to, PTX_HALF_TYPES) || !is_nearest_or_zero);
  ptx_require(parser, form->rectifies, 80);
  ptx_require(parser, to == PTX_BF16 || from == PTX_BF16,
              to == PTX_F32 || from == PTX_F32 ? 80 : 90);
}

static void decode_pack(ptx_parser *parser) {
  ptx_expect_choice(parser, "sat");
  ptx_type to = ptx_expect_type(parser, PTX_SET(U16) | PTX_SET(S16) | PTX_BYTE_TYPES | PTX_SET(U4) |
                                            PTX_SET(S4) | PTX_SET(U2) | PTX_SET(S2));
  ptx_expect_type(parser, PTX_SET(S32));
  bool has_rest = ptx_bits(to) < 16;
  if (has_rest) ptx_expect_type(parser, PTX_SET(B32));
  ptx_expect_operands(parser, has_rest ? 4 : 3);
  ptx_slot value = has_rest ? ptx_source(parser, 3, PTX_B32) : 0;
  for (size_t i = 1; i <= 2; i++) {
    ptx_slot clamped = clamp_integer(parser, ptx_source(parser, i, PTX_S32), PTX_S32, to);
    value = ptx_stack(parser, clamped, value, ptx_bits(to));
  }
  ptx_assign_result(parser, PTX_B32, value);
}

static ptx_slot to_scalar(ptx_parser *parser, const conversion *form) {
  ptx_expect_operands(parser, 2);
  const ptx_operand *source = ptx_operand_at(parser, 1);
  ptx_slot value = source->kind == PTX_OPERAND_NAME
                       ? ptx_read_special_register(parser, source, form->from)
                       : ptx_read_loosely(parser, source, form->from);
  bool is_to_integer = ptx_is_in(form->to, INTEGERS);
  if (ptx_is_in(form->from, INTEGERS))
    return (is_to_integer ? integer_to_integer : integer_to_float)(parser, form, value);
  return (is_to_integer ? float_to_integer : float_to_float)(parser, form, value);
}

static void decode_cvt(ptx_parser *parser, int variant) {
  (void)variant;
  if (ptx_take(parser, "pack")) {
    decode_pack(parser);
    return;
  }
  conversion form = {.integer_rounding = ptx_take_choice(parser, "rni rzi rmi rpi"),
                     .float_rounding = ptx_take_choice(parser, "rn rz rm rp rna rs"),
                     .flushes = ptx_take(parser, "ftz"),
                     .saturates = ptx_take(parser, "sat"),
                     .rectifies = ptx_take(parser, "relu"),
                     .stays_finite = ptx_take(parser, "satfinite")};
  form.to = ptx_expect_type(parser, INTEGERS | SCALAR_FLOATS | PAIRS | PTX_SET(TF32));
  bool is_pair = ptx_is_pair(form.to);
  form.from = ptx_expect_type(parser, is_pair ? PAIRS | PTX_SET(F32) : INTEGERS | SCALAR_FLOATS);
  (is_pair ? check_pair : check_scalar)(parser, &form);
  ptx_slot value = (is_pair ? to_pair : to_scalar)(parser, &form);
  ptx_assign_loosely(parser, ptx_operand_at(parser, 0), form.to, value);
}

const ptx_opcode ptx_convert_opcodes[] = {{"cvt", decode_cvt, 0}, {0}};
