/* Floating-point arithmetic. Half types are computed in single precision, which has enough bits
 * that rounding twice changes nothing; only fma needs more care. */
#include <math.h>

#include "emulator/ptx/instructions/decode.h"

#define BOTH_PRECISIONS(name, single, double) \
  PTX_UNIFORM(name##_f32, f32, single);       \
  PTX_UNIFORM(name##_f64, f64, double)

BOTH_PRECISIONS(sum, a + b, a + b);
BOTH_PRECISIONS(difference, a - b, a - b);
BOTH_PRECISIONS(product, a *b, a *b);
BOTH_PRECISIONS(fused, fmaf(a, b, c), fma(a, b, c));
BOTH_PRECISIONS(quotient, a / b, a / b);
BOTH_PRECISIONS(reciprocal, 1 / a, 1 / a);
BOTH_PRECISIONS(root, sqrtf(a), sqrt(a));
BOTH_PRECISIONS(reciprocal_root, (float)(1 / sqrt((double)a)), 1 / sqrt(a));

/* The product is exact in double precision, and the sum's error can be recovered from it. */
PTX_INLINE double fuse_to_odd(float a, float b, float c) {
  double product = (double)a * b, total = product + c, share = total - product;
  double error = (product - (total - share)) + (c - share);
  uint64_t is_inexact = fabs(error) > 0, is_too_large = is_inexact & ((error < 0) != (total < 0));
  return ptx_double((ptx_double_bits(total) - is_too_large) | is_inexact);
}

/* The series of e^(x ln 2) for the fraction, to well below single precision's last bit. */
PTX_INLINE float two_to_the(float power) {
  float bounded = power > -200 ? (power < 200 ? power : 200) : -200;
  double shifted = (double)bounded + 0x1.8p52, x = (bounded - (shifted - 0x1.8p52)) * M_LN2;
  double tail = 1. / 120 + x * (1. / 720 + x * (1. / 5040 + x * (1. / 40320)));
  double series = 1 + x * (1 + x * (1. / 2 + x * (1. / 6 + x * (1. / 24 + x * tail))));
  float result = (float)ptx_double(ptx_double_bits(series) + (ptx_double_bits(shifted) << 52));
  return isnan(power) ? power : result;
}

PTX_MAPPING(fused_to_odd, f64, f32, fuse_to_odd(a, b, c));
PTX_UNIFORM(rough_quotient, f32, fabsf(b) > 0x1p126f ? a * copysignf(0, b) : a / b);
PTX_UNIFORM(exponential, f32, two_to_the(a));
PTX_UNIFORM(logarithm, f32, (float)log2((double)a));
PTX_UNIFORM(sine, f32, (float)sin((double)a));
PTX_UNIFORM(cosine, f32, (float)cos((double)a));
PTX_UNIFORM(hyperbolic_tangent, f32, (float)tanh((double)a));

/* The .approx.ftz.f64 forms read and write the high word alone, and flush both. */
PTX_INLINE ptx_pair coarsen(ptx_pair value) {
  bool is_nan = isnan(ptx_double((uint64_t)value.high << 32 | value.low));
  uint32_t high = value.high & 0x7FF00000 ? value.high : value.high & PTX_SIGN_BIT;
  return (ptx_pair){0, is_nan ? PTX_NAN_BITS : high};
}

PTX_UNIFORM(coarse, halves, coarsen(a));

/* Equal values differ at most in the sign of zero, which the bitwise operator settles. With
 * `option`, a NaN wins. */
#define EXTREME(name, view, to_bits, from_bits, is_better, merge)                \
  PTX_INLINE ptx_##view pick_##name(ptx_##view a, ptx_##view b, bool nan_wins) { \
    ptx_##view best = a is_better b ? a : b;                                     \
    best = a == b ? from_bits(to_bits(a) merge to_bits(b)) : best;               \
    best = isnan(b) ? a : best;                                                  \
    return nan_wins & isunordered(a, b) ? NAN : best;                            \
  }                                                                              \
  PTX_UNIFORM(name, view, pick_##name(a, b, option))
EXTREME(minimum_f32, f32, ptx_float_bits, ptx_float, <, |);
EXTREME(maximum_f32, f32, ptx_float_bits, ptx_float, >, &);
EXTREME(minimum_f64, f64, ptx_double_bits, ptx_double, <, |);
EXTREME(maximum_f64, f64, ptx_double_bits, ptx_double, >, &);

/* Gives `a` the product of the signs that `b` and `c` have `option` bits below the top. */
PTX_OPERATION(xor_sign, u32, f32, u32, u32,
              ptx_canonical_bits(ptx_float(ptx_float_bits(a) |
                                           ((b ^ c) << option & PTX_SIGN_BIT))));
PTX_UNIFORM(magnitude_f32, u32, a & ~PTX_SIGN_BIT);
PTX_UNIFORM(copy_sign_f32, u32, (a & PTX_SIGN_BIT) | (b & ~PTX_SIGN_BIT));
PTX_UNIFORM(copy_sign_f64, f64, copysign(b, a));

/* One statement of arithmetic. */
typedef struct arithmetic {
  ptx_type type;
  ptx_type factor_type; /* Of all sources but the last: a half type in mixed precision. */
  size_t source_count;
  const ptx_operation *operation;
  uint32_t option;
  ptx_rounding rounding;
  bool flushes, saturates, rectifies, takes_magnitudes, multiplies_signs;
  bool folds; /* The operation takes two sources at a time. */
} arithmetic;

static ptx_slot emit_element(ptx_parser *parser, const arithmetic *form, unsigned part) {
  ptx_type element = ptx_element(form->type);
  ptx_slot sources[3] = {0}, inputs[3] = {0};
  for (size_t i = 0; i < form->source_count; i++) {
    ptx_type type = i + 1 < form->source_count ? form->factor_type : form->type;
    sources[i] = ptx_source(parser, i + 1, type);
    inputs[i] = ptx_float_element(parser, sources[i], type, part, form->flushes);
    if (form->takes_magnitudes) inputs[i] = PTX_EMIT(parser, &magnitude_f32, .a = inputs[i]);
  }
  ptx_slot value = PTX_EMIT(parser, form->operation, .a = inputs[0], .b = inputs[1], .c = inputs[2],
                            .option = form->option, .rounding = form->rounding);
  if (form->folds && form->source_count == 3)
    value = PTX_EMIT(parser, form->operation, .a = value, .b = inputs[2], .option = form->option);
  if (element == PTX_F64) return value;
  if (form->operation == &fused_to_odd) value = ptx_double_to_odd_single(parser, value);
  if (form->multiplies_signs)
    value = PTX_EMIT(parser, &xor_sign, .a = value, .b = sources[0], .c = sources[1],
                     .option = 32 - (part + 1) * ptx_bits(element));
  if (form->saturates) value = ptx_saturate(parser, value, false);
  if (form->rectifies) value = ptx_rectify(parser, value);
  value = ptx_from_single(parser, value, element, (ptx_narrowing){0});
  return form->flushes ? ptx_flush(parser, value, element) : value;
}

static void emit_arithmetic(ptx_parser *parser, const arithmetic *form) {
  ptx_expect_operands(parser, form->source_count + 1);
  ptx_slot value = emit_element(parser, form, 0);
  if (ptx_is_pair(form->type)) {
    ptx_slot high = emit_element(parser, form, 1);
    value = ptx_is_wide(form->type) ? ptx_join(parser, value, high)
                                    : ptx_stack(parser, value, high, 16);
  }
  ptx_assign_result(parser, form->type, value);
}

/* Takes the type and .ftz. Bfloat16 needs sm_`bf16_target`. */
static arithmetic start_form(ptx_parser *parser, ptx_type_set types, size_t source_count,
                             int bf16_target) {
  ptx_type type = ptx_expect_type(parser, types), element = ptx_element(type);
  ptx_require(parser, element == PTX_BF16, bf16_target);
  ptx_require(parser, type == PTX_F32X2, 100);
  bool flushes = (element == PTX_F32 || element == PTX_F16) && ptx_take(parser, "ftz");
  return (arithmetic){
      .type = type, .factor_type = type, .source_count = source_count, .flushes = flushes};
}

enum { ADD, SUB, MUL, FMA, MAD };

static void decode_basic(ptx_parser *parser, int variant) {
  static const ptx_operation *const operations[][2] = {{&sum_f32, &sum_f64},
                                                       {&difference_f32, &difference_f64},
                                                       {&product_f32, &product_f64},
                                                       {&fused_f32, &fused_f64},
                                                       {&fused_f32, &fused_f64}};
  bool is_fused = variant >= FMA;
  ptx_type_set types = PTX_FLOAT_TYPES | (variant == MAD ? 0 : PTX_HALF_TYPES | PTX_SET(F32X2));
  arithmetic form = start_form(parser, types, is_fused ? 3 : 2, is_fused ? 80 : 90);
  if (form.type == PTX_F32 && variant != MUL && ptx_has_type(parser, PTX_HALF_TYPES)) {
    form.factor_type = ptx_expect_type(parser, PTX_SET(F16) | PTX_SET(BF16));
    ptx_require(parser, true, 100);
  }
  bool is_half = ptx_is_in(form.type, PTX_HALF_TYPES);
  int rounding =
      (is_fused ? ptx_expect_choice : ptx_take_choice)(parser, is_half ? "rn" : "rn rz rm rp");
  form.rounding = rounding < 0 ? PTX_TO_NEAREST : rounding;
  form.operation = is_half && is_fused ? &fused_to_odd : operations[variant][form.type == PTX_F64];
  form.rectifies = is_half && is_fused && ptx_take_since(parser, "relu", 80);
  form.saturates = (form.type == PTX_F32 || ptx_element(form.type) == PTX_F16) && !form.rectifies &&
                   ptx_take(parser, "sat");
  emit_arithmetic(parser, &form);
}

static void decode_extreme(ptx_parser *parser, int is_maximum) {
  static const ptx_operation *const operations[][2] = {{&minimum_f32, &minimum_f64},
                                                       {&maximum_f32, &maximum_f64}};
  arithmetic form = start_form(parser, PTX_FLOAT_TYPES | PTX_HALF_TYPES, 2, 80);
  ptx_require(parser, ptx_is_in(form.type, PTX_HALF_TYPES), 80);
  form.operation = operations[is_maximum][form.type == PTX_F64];
  form.folds = true;
  form.option = form.type != PTX_F64 && ptx_take_since(parser, "NaN", 80);
  if (form.type == PTX_F32 && parser->statement.operand_count == 4) {
    ptx_require(parser, true, 100);
    form.source_count = 3;
    form.takes_magnitudes = ptx_take(parser, "abs");
  } else if (form.type != PTX_F64 && ptx_take_since(parser, "xorsign", 86)) {
    ptx_expect_choice(parser, "abs");
    form.takes_magnitudes = form.multiplies_signs = true;
  }
  emit_arithmetic(parser, &form);
}

enum { DIV, RCP, SQRT, RSQRT };

static void decode_quotient(ptx_parser *parser, int variant) {
  static const ptx_operation *const operations[][2] = {
      {&quotient_f32, &quotient_f64},
      {&reciprocal_f32, &reciprocal_f64},
      {&root_f32, &root_f64},
      {&reciprocal_root_f32, &reciprocal_root_f64}};
  enum { APPROXIMATE = PTX_UPWARD + 1, FULL };
  arithmetic form = start_form(parser, PTX_FLOAT_TYPES, variant == DIV ? 2 : 1, 0);
  bool is_double = form.type == PTX_F64;
  int mode = ptx_expect_choice(parser, "rn rz rm rp approx full");
  bool is_coarse = is_double && mode == APPROXIMATE && (variant == RCP || variant == RSQRT) &&
                   ptx_take(parser, "ftz");
  ptx_forbid(parser, variant == RSQRT ? mode != APPROXIMATE
                                      : is_double && mode >= APPROXIMATE && !is_coarse);
  ptx_forbid(parser, mode == FULL && variant != DIV);
  form.rounding = mode < APPROXIMATE ? mode : PTX_TO_NEAREST;
  form.operation =
      variant == DIV && mode == APPROXIMATE ? &rough_quotient : operations[variant][is_double];
  if (!is_coarse) {
    emit_arithmetic(parser, &form);
    return;
  }
  ptx_expect_operands(parser, 2);
  ptx_slot value = PTX_EMIT(parser, &coarse, .a = ptx_source(parser, 1, PTX_F64));
  value = PTX_EMIT(parser, form.operation, .a = value);
  ptx_assign_result(parser, PTX_F64, PTX_EMIT(parser, &coarse, .a = value));
}

enum { EX2, TANH, LG2, SIN, COS };

static void decode_approximation(ptx_parser *parser, int variant) {
  static const ptx_operation *const operations[] = {&exponential, &hyperbolic_tangent, &logarithm,
                                                    &sine, &cosine};
  ptx_expect_choice(parser, "approx");
  arithmetic form =
      start_form(parser, PTX_SET(F32) | (variant <= TANH ? PTX_HALF_TYPES : 0), 1, 90);
  ptx_forbid(parser, form.flushes && (variant == TANH || form.type != PTX_F32));
  if (variant == EX2 && ptx_element(form.type) == PTX_BF16) {
    ptx_expect_choice(parser, "ftz");
    form.flushes = true;
  }
  form.operation = operations[variant];
  emit_arithmetic(parser, &form);
}

/* Only the sign bits change, even in a NaN. */
static void decode_sign(ptx_parser *parser, int is_absolute) {
  arithmetic form = start_form(parser, PTX_FLOAT_TYPES | PTX_HALF_TYPES, 1, 80);
  ptx_type type = form.type, element = ptx_element(type);
  ptx_expect_operands(parser, 2);
  ptx_slot value = ptx_source(parser, 1, type);
  if (form.flushes && ptx_is_pair(type)) {
    ptx_slot high = ptx_flush(parser, ptx_shift_down(parser, value, 16), element);
    value = ptx_stack(parser, value, high, 16);
  }
  if (form.flushes) value = ptx_flush(parser, value, element);
  uint64_t signs = (uint64_t)1 << (ptx_bits(type) - 1) | (uint64_t)1 << (ptx_bits(element) - 1);
  ptx_assign_result(parser, type,
                    ptx_logic(parser, is_absolute ? PTX_AND : PTX_XOR, type, value,
                              ptx_constant(parser, is_absolute ? ~signs : signs)));
}

static void decode_copysign(ptx_parser *parser, int variant) {
  (void)variant;
  arithmetic form = start_form(parser, PTX_FLOAT_TYPES, 2, 0);
  ptx_forbid(parser, form.flushes);
  form.operation = form.type == PTX_F64 ? &copy_sign_f64 : &copy_sign_f32;
  emit_arithmetic(parser, &form);
}

const ptx_opcode ptx_float_opcodes[] = {
    {"fma", decode_basic, FMA},         {"add", decode_basic, ADD},
    {"mul", decode_basic, MUL},         {"sub", decode_basic, SUB},
    {"mad", decode_basic, MAD},         {"min", decode_extreme, false},
    {"max", decode_extreme, true},      {"neg", decode_sign, false},
    {"abs", decode_sign, true},         {"copysign", decode_copysign, 0},
    {"div", decode_quotient, DIV},      {"rcp", decode_quotient, RCP},
    {"sqrt", decode_quotient, SQRT},    {"rsqrt", decode_quotient, RSQRT},
    {"ex2", decode_approximation, EX2}, {"tanh", decode_approximation, TANH},
    {"lg2", decode_approximation, LG2}, {"sin", decode_approximation, SIN},
    {"cos", decode_approximation, COS}, {0}};
