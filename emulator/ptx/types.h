/* PTX's types, and the arithmetic of its narrow floating-point formats. */
#ifndef EMULATOR_PTX_TYPES_H
#define EMULATOR_PTX_TYPES_H

#include "emulator/ptx/lanes.h"

/* Constant, spelling, bits, and the type of each element if it is a pair. */
// clang-format off
#define PTX_TYPES(X)                                                                            \
  X(B32, b32, 32, B32) X(F32, f32, 32, F32) X(B64, b64, 64, B64)                                \
  X(S32, s32, 32, S32) X(U32, u32, 32, U32) X(S64, s64, 64, S64)                                \
  X(U64, u64, 64, U64) X(PRED, pred, 1, PRED) X(B16, b16, 16, B16)                              \
  X(S16, s16, 16, S16) X(U16, u16, 16, U16) X(F64, f64, 64, F64)                                \
  X(B8, b8, 8, B8) X(S8, s8, 8, S8) X(U8, u8, 8, U8)                                            \
  X(B128, b128, 128, B128) X(F16, f16, 16, F16) X(BF16, bf16, 16, BF16)                         \
  X(TF32, tf32, 32, TF32) X(F16X2, f16x2, 32, F16) X(BF16X2, bf16x2, 32, BF16)                  \
  X(F32X2, f32x2, 64, F32) X(S16X2, s16x2, 32, S16) X(U16X2, u16x2, 32, U16)                    \
  X(E4M3, e4m3, 8, E4M3) X(E5M2, e5m2, 8, E5M2) X(E2M3, e2m3, 8, E2M3)                          \
  X(E3M2, e3m2, 8, E3M2) X(E2M1, e2m1, 4, E2M1) X(UE8M0, ue8m0, 8, UE8M0)                       \
  X(UE4M3, ue4m3, 8, UE4M3) X(E4M3X2, e4m3x2, 16, E4M3) X(E5M2X2, e5m2x2, 16, E5M2)             \
  X(E2M3X2, e2m3x2, 16, E2M3) X(E3M2X2, e3m2x2, 16, E3M2) X(E2M1X2, e2m1x2, 8, E2M1)            \
  X(UE8M0X2, ue8m0x2, 16, UE8M0) X(S4, s4, 4, S4) X(U4, u4, 4, U4)                              \
  X(S2, s2, 2, S2) X(U2, u2, 2, U2) X(B1, b1, 1, B1)
// clang-format on

#define PTX_TYPE_CONSTANT(constant, spelling, bits, element) PTX_##constant,
typedef enum ptx_type { PTX_TYPES(PTX_TYPE_CONSTANT) PTX_NO_TYPE } ptx_type;

#define PTX_TYPE_FACTS(constant, spelling, bits, element) {#spelling, bits, PTX_##element},
static const struct {
  char name[8];
  uint8_t bits, element;
} ptx_types[] = {PTX_TYPES(PTX_TYPE_FACTS){"", 0, PTX_NO_TYPE}};

typedef uint64_t ptx_type_set;
#define PTX_SET(constant) ((ptx_type_set)1 << PTX_##constant)
#define PTX_BIT_TYPES (PTX_SET(B16) | PTX_SET(B32) | PTX_SET(B64))
#define PTX_SIGNED_TYPES (PTX_SET(S16) | PTX_SET(S32) | PTX_SET(S64))
#define PTX_INTEGER_TYPES (PTX_SIGNED_TYPES | PTX_SET(U16) | PTX_SET(U32) | PTX_SET(U64))
#define PTX_WORD_TYPES (PTX_SET(S32) | PTX_SET(U32))
#define PTX_LONG_TYPES (PTX_WORD_TYPES | PTX_SET(S64) | PTX_SET(U64))
#define PTX_BYTE_TYPES (PTX_SET(S8) | PTX_SET(U8))
#define PTX_FLOAT_TYPES (PTX_SET(F32) | PTX_SET(F64))
#define PTX_HALF_TYPES (PTX_SET(F16) | PTX_SET(BF16) | PTX_SET(F16X2) | PTX_SET(BF16X2))
#define PTX_PLAIN_TYPES (PTX_BIT_TYPES | PTX_INTEGER_TYPES | PTX_FLOAT_TYPES)
#define PTX_MEMORY_TYPES (PTX_PLAIN_TYPES | PTX_BYTE_TYPES | PTX_SET(B8) | PTX_SET(B128))

static inline bool ptx_is_in(ptx_type type, ptx_type_set set) { return set >> type & 1; }
static inline unsigned ptx_bits(ptx_type type) { return ptx_types[type].bits; }
static inline bool ptx_is_wide(ptx_type type) { return ptx_bits(type) == 64; }
static inline bool ptx_is_signed(ptx_type type) { return ptx_types[type].name[0] == 's'; }
static inline ptx_type ptx_element(ptx_type type) { return ptx_types[type].element; }
static inline bool ptx_is_pair(ptx_type type) { return ptx_element(type) != type; }

/* A floating-point format that single precision holds exactly. The last four fields are codes. */
typedef struct ptx_format {
  int mantissa_bits, bias;
  uint32_t sign, largest;
  uint32_t infinity; /* 0 if it has none. */
  uint32_t nan;      /* What a NaN converts to. */
} ptx_format;

static const ptx_format ptx_formats[] = {
    [PTX_F16] = {10, 15, 0x8000, 0x7BFF, 0x7C00, 0x7FFF},
    [PTX_BF16] = {7, 127, 0x8000, 0x7F7F, 0x7F80, 0x7FFF},
    [PTX_TF32] = {10, 127, 0x40000, 0x3FBFF, 0x3FC00, 0x3FFFF},
    [PTX_E4M3] = {3, 7, 0x80, 0x7E, 0, 0x7F},
    [PTX_E5M2] = {2, 15, 0x80, 0x7B, 0x7C, 0x7F},
    [PTX_E2M3] = {3, 1, 0x20, 0x1F, 0, 0x1F},
    [PTX_E3M2] = {2, 3, 0x20, 0x1F, 0, 0x1F},
    [PTX_E2M1] = {1, 1, 0x8, 0x7, 0, 0x7},
};

/* The single-precision bits of `code`, whose bits above the sign are ignored. */
PTX_INLINE uint32_t ptx_widen(ptx_format format, uint32_t code) {
  int shift = 23 - format.mantissa_bits;
  if (format.bias == 127) return code << shift;
  uint32_t magnitude = code & (format.sign - 1);
  float smallest = ptx_float((uint32_t)(128 - format.bias - format.mantissa_bits) << 23);
  uint32_t subnormal = ptx_float_bits((float)(int32_t)magnitude * smallest);
  uint32_t normal = (magnitude << shift) + ((uint32_t)(127 - format.bias) << 23);
  uint32_t bits = ptx_choose(magnitude >> format.mantissa_bits, normal, subnormal);
  bool is_special = (int32_t)magnitude > (int32_t)format.largest;
  bits = ptx_choose(is_special, PTX_INFINITY_BITS, bits);
  bits |= ptx_spread(code & format.sign) & PTX_SIGN_BIT;
  return ptx_choose(is_special & (magnitude != format.infinity), PTX_NAN_BITS, bits);
}

/* Rounds single-precision bits to a code. `noise` serves PTX_STOCHASTIC. */
PTX_INLINE uint32_t ptx_narrow(ptx_format format, uint32_t bits, ptx_rounding rounding,
                               bool stays_finite, uint32_t noise) {
  int32_t magnitude = (int32_t)(bits & ~PTX_SIGN_BIT);
  uint32_t negative = ptx_spread(bits & PTX_SIGN_BIT);
  int32_t source_exponent = magnitude >> 23 > 1 ? magnitude >> 23 : 1;
  uint32_t mantissa = magnitude - ((source_exponent - 1) << 23);
  int32_t exponent = source_exponent - 128 + format.bias; /* Less the mantissa's leading one. */
  int32_t deficit = exponent < 0 ? -exponent : 0;
  int32_t usual_shift = 23 - format.mantissa_bits;
  int32_t shift = usual_shift + deficit < 30 ? usual_shift + deficit : 30;

  uint32_t dropped = ~(UINT32_MAX << shift);
  uint32_t outward = (ptx_spread(rounding == PTX_DOWNWARD) & negative) |
                     (ptx_spread(rounding == PTX_UPWARD) & ~negative);
  uint32_t increment =
      (outward & dropped) |
      (ptx_spread(rounding == PTX_TO_NEAREST) & (dropped / 2 + (mantissa >> shift & 1))) |
      (ptx_spread(rounding == PTX_TIES_AWAY) & (dropped / 2 + 1)) |
      (ptx_spread(rounding == PTX_STOCHASTIC) & noise << (shift - usual_shift) & dropped);
  uint32_t code =
      ((exponent + deficit) << format.mantissa_bits) + ((mantissa + increment) >> shift);

  uint32_t overflows = outward | ptx_spread(magnitude == PTX_INFINITY_BITS) |
                       ptx_spread((rounding == PTX_TO_NEAREST) | (rounding >= PTX_TIES_AWAY));
  uint32_t limit = format.largest + (overflows & !stays_finite);
  code = (code < limit ? code : limit) | (negative & format.sign);
  return ptx_choose(magnitude > (int32_t)PTX_INFINITY_BITS, format.nan, code);
}

/* The single-precision bits of a ue8m0 scale, which is a bare exponent. */
PTX_INLINE uint32_t ptx_widen_scale(uint32_t code) {
  code &= 0xFF;
  return code == 0xFF ? PTX_NAN_BITS : code ? code << 23 : 1u << 22;
}

#endif
