/* The steps around floating-point arithmetic: narrow formats, flushing and clamping. */
#include <math.h>

#include "emulator/ptx/instructions/decode.h"

/* `option` masks the exponent, and `b` the mantissa. */
PTX_UNIFORM(flush, u32, ptx_choose(a &option, a, a & ~b));
PTX_UNIFORM(saturate_single, f32, a > 0 ? (a < 1 ? a : 1) : 0);
PTX_UNIFORM(saturate_double, f64, a > 0 ? (a < 1 ? a : 1) : 0);
PTX_UNIFORM(rectify, f32, a <= 0 ? 0 : a);

PTX_INLINE uint32_t round_to_odd(double value) {
  float nearest = (float)value;
  uint32_t truncated = ptx_float_bits(nearest) - (fabs((double)nearest) > fabs(value));
  return truncated | (nearest != value);
}

PTX_MAPPING(double_to_odd_single, u32, f64, round_to_odd(a));

PTX_UNIFORM(widen_f16, u32, ptx_widen(ptx_formats[PTX_F16], a));
PTX_UNIFORM(widen_bf16, u32, a << 16);
PTX_UNIFORM(widen_any, u32, ptx_widen(ptx_formats[option], a));
PTX_UNIFORM(widen_scale, u32, ptx_widen_scale(a));

enum { ROUNDING_SHIFT = 8, STAYS_FINITE = 1 << 16 };

PTX_INLINE bool is_nan(uint32_t bits) { return __builtin_isnan(ptx_float(bits)); }

PTX_INLINE uint32_t round_scale(uint32_t bits, uint32_t option) {
  uint32_t magnitude = bits & ~PTX_SIGN_BIT, code = magnitude >> 23;
  if ((option >> ROUNDING_SHIFT & 7) == PTX_UPWARD && magnitude > 1u << 22)
    code = (magnitude + (1u << 23) - 1) >> 23;
  return is_nan(bits) ? 0xFF : code == 0xFF && option & STAYS_FINITE ? 0xFE : code;
}

PTX_UNIFORM(narrow_f16, u32, ptx_narrow(ptx_formats[PTX_F16], a, PTX_TO_NEAREST, false, 0));
PTX_UNIFORM(narrow_bf16, u32, ptx_choose(is_nan(a), 0x7FFF, (a + 0x7FFF + (a >> 16 & 1)) >> 16));
PTX_UNIFORM(narrow_tf32, u32, ptx_choose(is_nan(a), PTX_NAN_BITS, a + 0x1000) & ~0x1FFFu);
PTX_UNIFORM(narrow_any, u32,
            ptx_narrow(ptx_formats[option & 0xFF], a, option >> ROUNDING_SHIFT & 7,
                       option &STAYS_FINITE, b));
PTX_UNIFORM(narrow_scale, u32, round_scale(a, option));

ptx_slot ptx_flush(ptx_parser *parser, ptx_slot value, ptx_type element) {
  uint32_t exponent = element == PTX_F32 ? PTX_INFINITY_BITS : ptx_formats[element].infinity;
  return PTX_EMIT(parser, &flush, .a = value, .option = exponent,
                  .b = ptx_constant(parser, (exponent & -exponent) - 1));
}

ptx_slot ptx_to_single(ptx_parser *parser, ptx_slot value, ptx_type element) {
  switch (element) {
    case PTX_F32: return value;
    case PTX_F16: return PTX_EMIT(parser, &widen_f16, .a = value);
    case PTX_BF16: return PTX_EMIT(parser, &widen_bf16, .a = value);
    case PTX_UE8M0: return PTX_EMIT(parser, &widen_scale, .a = value);
    default: return PTX_EMIT(parser, &widen_any, .a = value, .option = element);
  }
}

ptx_slot ptx_from_single(ptx_parser *parser, ptx_slot value, ptx_type element, ptx_narrowing how) {
  if (element == PTX_F32) return value;
  if (!how.stays_finite && how.rounding == PTX_TO_NEAREST && ptx_bits(element) == 16)
    return PTX_EMIT(parser, element == PTX_F16 ? &narrow_f16 : &narrow_bf16, .a = value);
  if (!how.stays_finite && how.rounding == PTX_TIES_AWAY)
    return PTX_EMIT(parser, &narrow_tf32, .a = value);
  value = PTX_EMIT(
      parser, element == PTX_UE8M0 ? &narrow_scale : &narrow_any, .a = value, .b = how.noise,
      .option = element | how.rounding << ROUNDING_SHIFT | how.stays_finite * STAYS_FINITE);
  return element == PTX_TF32 ? ptx_stack(parser, 0, value, 13) : value;
}

ptx_slot ptx_float_element(ptx_parser *parser, ptx_slot value, ptx_type type, unsigned part,
                           bool flushes) {
  ptx_type element = ptx_element(type);
  if (element == PTX_F64) return value;
  value = element == PTX_F32 ? ptx_word(value, part)
                             : ptx_shift_down(parser, value, part * ptx_bits(element));
  return ptx_to_single(parser, flushes ? ptx_flush(parser, value, element) : value, element);
}

ptx_slot ptx_double_to_odd_single(ptx_parser *parser, ptx_slot value) {
  return PTX_EMIT(parser, &double_to_odd_single, .a = value);
}

ptx_slot ptx_saturate(ptx_parser *parser, ptx_slot value, bool is_double) {
  return PTX_EMIT(parser, is_double ? &saturate_double : &saturate_single, .a = value);
}

ptx_slot ptx_rectify(ptx_parser *parser, ptx_slot single) {
  return PTX_EMIT(parser, &rectify, .a = single);
}
