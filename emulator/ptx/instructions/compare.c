/* Comparison and selection. */
#include <math.h>

#include "emulator/ptx/instructions/decode.h"

PTX_TEST(equal_32, u32, a == b);
PTX_TEST(less_u32, u32, a < b);
PTX_TEST(less_s32, s32, a < b);
PTX_TEST(equal_64, halves, (a.low == b.low) & (a.high == b.high));
PTX_TEST(less_u64, halves, (a.high < b.high) | ((a.high == b.high) & (a.low < b.low)));
PTX_TEST(less_s64, halves,
         ((int32_t)a.high < (int32_t)b.high) | ((a.high == b.high) & (a.low < b.low)));

#define FLOAT_TESTS(view)                              \
  PTX_TEST(equal_##view, view, a == b);                \
  PTX_TEST(less_##view, view, a < b);                  \
  PTX_TEST(at_most_##view, view, a <= b);              \
  PTX_TEST(different_##view, view, (a < b) | (a > b)); \
  PTX_TEST(unordered_##view, view, isunordered(a, b))
FLOAT_TESTS(f32);
FLOAT_TESTS(f64);

/* Whether a, less b, is at most c. */
PTX_TEST(within_32, u32, (a & ~PTX_SIGN_BIT) - b <= c);
PTX_TEST(within_64, u64, (a & INT64_MAX) - b <= c);

PTX_OPERATION(select_32, u32, u32, u32, predicate, ptx_choose(c, a, b));
PTX_OPERATION(select_64, halves, halves, halves, predicate,
              ((ptx_pair){ptx_choose(c, a.low, b.low), ptx_choose(c, a.high, b.high)}));

/* A comparison as one of the tests above, whose operands may be swapped and result inverted. */
typedef struct comparison {
  enum { EQUAL, LESS, AT_MOST, DIFFERENT, UNORDERED } test;
  bool swaps, inverts;
} comparison;

static comparison take_comparison(ptx_parser *parser, ptx_type type) {
  static const comparison integers[] = {{EQUAL, false, false}, {EQUAL, false, true},
                                        {LESS, false, false},  {LESS, true, true},
                                        {LESS, true, false},   {LESS, false, true}};
  static const comparison floats[] = {
      {EQUAL, false, false},    {DIFFERENT, false, false}, {LESS, false, false},
      {AT_MOST, false, false},  {LESS, true, false},       {AT_MOST, true, false},
      {DIFFERENT, false, true}, {EQUAL, false, true},      {AT_MOST, true, true},
      {LESS, true, true},       {AT_MOST, false, true},    {LESS, false, true},
      {UNORDERED, false, true}, {UNORDERED, false, false}};
  if (ptx_is_in(type, PTX_BIT_TYPES)) return integers[ptx_expect_choice(parser, "eq ne")];
  if (!ptx_is_in(type, PTX_INTEGER_TYPES))
    return floats[ptx_expect_choice(parser, "eq ne lt le gt ge equ neu ltu leu gtu geu num nan")];
  int alias = ptx_is_signed(type) ? -1 : ptx_take_choice(parser, "lo ls hi hs");
  return integers[alias >= 0 ? 2 + alias : ptx_expect_choice(parser, "eq ne lt le gt ge")];
}

static ptx_slot emit_comparison(ptx_parser *parser, comparison how, ptx_type type, ptx_slot a,
                                ptx_slot b) {
  static const ptx_operation *const tests[][2][5] = {
      {{&equal_32, &less_u32}, {&equal_64, &less_u64}},
      {{&equal_32, &less_s32}, {&equal_64, &less_s64}},
      {{&equal_f32, &less_f32, &at_most_f32, &different_f32, &unordered_f32},
       {&equal_f64, &less_f64, &at_most_f64, &different_f64, &unordered_f64}}};
  int kind = ptx_is_in(type, PTX_FLOAT_TYPES | PTX_HALF_TYPES) ? 2 : ptx_is_signed(type);
  return PTX_EMIT(parser, tests[kind][ptx_is_wide(type)][how.test], .a = how.swaps ? b : a,
                  .b = how.swaps ? a : b, .option = ptx_spread(how.inverts));
}

static ptx_slot emit_selection(ptx_parser *parser, ptx_type type, ptx_slot if_true,
                               ptx_slot if_false, ptx_slot predicate) {
  return PTX_EMIT(parser, ptx_is_wide(type) ? &select_64 : &select_32, .a = if_true, .b = if_false,
                  .c = predicate);
}

ptx_slot ptx_predicate_to_word(ptx_parser *parser, ptx_slot predicate) {
  return emit_selection(parser, PTX_U32, ptx_constant(parser, 1), 0, predicate);
}

ptx_slot ptx_word_to_predicate(ptx_parser *parser, ptx_slot word) {
  return PTX_EMIT(parser, &equal_32, .a = word, .option = PTX_ALL_LANES);
}

static ptx_slot comparable(ptx_parser *parser, size_t index, ptx_type type, unsigned part,
                           bool flushes) {
  ptx_slot value = ptx_source(parser, index, type);
  if (!ptx_is_in(type, PTX_FLOAT_TYPES | PTX_HALF_TYPES)) return ptx_extend(parser, value, type);
  return ptx_float_element(parser, value, type, part, flushes);
}

/* What set and setp share. The second result is that of a pair's second element, or else that of
 * the opposite comparison. */
static void emit_conditions(ptx_parser *parser, ptx_type type, unsigned count,
                            ptx_slot *out_predicates) {
  ptx_type element = ptx_element(type);
  comparison how = take_comparison(parser, type);
  int combination = ptx_take_choice(parser, "and or xor");
  bool flushes = (element == PTX_F32 || element == PTX_F16) && ptx_take(parser, "ftz");
  ptx_require(parser, element == PTX_BF16, 90);
  ptx_expect_operands(parser, combination < 0 ? 3 : 4);
  for (unsigned i = 0; i < count; i++) {
    unsigned part = ptx_is_pair(type) ? i : 0;
    if (i != part) how.inverts = !how.inverts;
    ptx_slot holds = emit_comparison(parser, how, type, comparable(parser, 1, type, part, flushes),
                                     comparable(parser, 2, type, part, flushes));
    out_predicates[i] = combination < 0 ? holds
                                        : ptx_logic(parser, combination, PTX_PRED, holds,
                                                    ptx_source(parser, 3, PTX_PRED));
  }
}

static void decode_setp(ptx_parser *parser, int variant) {
  (void)variant;
  ptx_type type = ptx_expect_type(parser, PTX_PLAIN_TYPES | PTX_HALF_TYPES);
  const ptx_operand *target = ptx_operand_at(parser, 0);
  bool has_two = target->kind == PTX_OPERAND_BOTH;
  ptx_slot predicates[2];
  emit_conditions(parser, type, has_two ? 2 : 1, predicates);
  if (!has_two) {
    ptx_forbid(parser, ptx_is_pair(type));
    ptx_assign(parser, target, PTX_PRED, predicates[0]);
    return;
  }
  bool first = target->items[0].slot == parser->statement.guard; /* The guard must change last. */
  ptx_assign(parser, &target->items[first], PTX_PRED, predicates[first]);
  ptx_assign(parser, &target->items[!first], PTX_PRED, predicates[!first]);
}

static void decode_set(ptx_parser *parser, int variant) {
  (void)variant;
  ptx_type result = ptx_expect_type(
      parser, PTX_WORD_TYPES | PTX_SET(F32) | PTX_HALF_TYPES | PTX_SET(U16) | PTX_SET(S16));
  ptx_type type = ptx_expect_type(parser, PTX_PLAIN_TYPES | PTX_HALF_TYPES);
  ptx_type element = ptx_element(result);
  ptx_forbid(parser, (ptx_is_pair(type) || ptx_is_pair(result)) && result != type &&
                         !ptx_is_in(result, PTX_WORD_TYPES));
  ptx_forbid(parser, ptx_is_in(type, PTX_HALF_TYPES)
                         ? result == PTX_F32
                         : ptx_is_in(result, PTX_SET(U16) | PTX_SET(S16)));
  uint32_t truth = element == PTX_F32    ? 0x3F800000
                   : element == PTX_F16  ? 0x3C00
                   : element == PTX_BF16 ? 0x3F80
                                         : UINT32_MAX;
  unsigned count = ptx_is_pair(type) ? 2 : 1;
  ptx_slot values[2];
  emit_conditions(parser, type, count, values);
  for (unsigned i = 0; i < count; i++)
    values[i] = emit_selection(parser, result, ptx_constant(parser, truth), 0, values[i]);
  ptx_assign_result(parser, result,
                    count == 2 ? ptx_stack(parser, values[0], values[1], 16) : values[0]);
}

enum { SELP, SLCT };

static void decode_selection(ptx_parser *parser, int variant) {
  ptx_type type = ptx_expect_type(parser, PTX_PLAIN_TYPES);
  ptx_expect_operands(parser, 4);
  ptx_slot predicate;
  if (variant == SELP) {
    predicate = ptx_source(parser, 3, PTX_PRED);
  } else {
    ptx_type tested = ptx_expect_type(parser, PTX_SET(S32) | PTX_SET(F32));
    bool is_float = tested == PTX_F32, flushes = is_float && ptx_take(parser, "ftz");
    comparison at_least = {is_float ? AT_MOST : LESS, is_float, !is_float};
    predicate =
        emit_comparison(parser, at_least, tested, comparable(parser, 3, tested, 0, flushes), 0);
  }
  ptx_assign_result(parser, type,
                    emit_selection(parser, type, ptx_source(parser, 1, type),
                                   ptx_source(parser, 2, type), predicate));
}

/* Each class is a range of magnitudes, or all outside one. The ISA counts zero as normal. */
static void decode_testp(ptx_parser *parser, int variant) {
  (void)variant;
  enum { FINITE, INFINITE, NUMBER, NOT_A_NUMBER, NORMAL, SUBNORMAL };
  int tested = ptx_expect_choice(parser, "finite infinite number notanumber normal subnormal");
  ptx_type type = ptx_expect_type(parser, PTX_FLOAT_TYPES);
  ptx_expect_operands(parser, 2);
  uint64_t infinity = type == PTX_F64 ? ptx_double_bits(INFINITY) : PTX_INFINITY_BITS;
  uint64_t smallest_normal = infinity & -infinity;
  const uint64_t ranges[][2] = {[FINITE] = {0, infinity - 1},
                                [INFINITE] = {infinity, infinity},
                                [NUMBER] = {0, infinity},
                                [NOT_A_NUMBER] = {0, infinity},
                                [NORMAL] = {smallest_normal, infinity - 1},
                                [SUBNORMAL] = {1, smallest_normal - 1}};
  const ptx_operation *within = type == PTX_F64 ? &within_64 : &within_32;
  ptx_slot a = ptx_source(parser, 1, type);
  ptx_slot value = PTX_EMIT(parser, within, .a = a, .b = ptx_constant(parser, ranges[tested][0]),
                            .c = ptx_constant(parser, ranges[tested][1] - ranges[tested][0]),
                            .option = ptx_spread(tested == NOT_A_NUMBER));
  if (tested == NORMAL)
    value = ptx_logic(parser, PTX_OR, PTX_PRED, value, PTX_EMIT(parser, within, .a = a));
  ptx_assign_result(parser, PTX_PRED, value);
}

const ptx_opcode ptx_compare_opcodes[] = {
    {"setp", decode_setp, 0},         {"selp", decode_selection, SELP}, {"set", decode_set, 0},
    {"slct", decode_selection, SLCT}, {"testp", decode_testp, 0},       {0}};
