/* Instructions that exchange values between the lanes of a warp. */
#include <math.h>

#include "emulator/ptx/instructions/decode.h"
#include "emulator/ptx/machine/machine.h"

ptx_slot ptx_emit_collective(ptx_parser *parser, ptx_instruction instruction, ptx_slot members) {
  instruction.kind = PTX_COLLECTIVE;
  if (instruction.result_rows) instruction.d = ptx_temporary(parser, instruction.result_rows);
  ptx_emit_with_list(parser, instruction, &members, 1, 0);
  return instruction.d;
}

enum { UP, DOWN, BUTTERFLY, INDEX };

/* What a lane gets from one that takes no part is undefined, so it is poison. */
PTX_INLINE void shuffle_lanes(ptx_meeting *meeting) {
  uint32_t mode = meeting->instruction->option;
  const uint32_t *b = meeting->b, *c = meeting->c;
  uint32_t sources[PTX_LANES], offered[PTX_LANES];
  PTX_EACH_LANE(lane) {
    int32_t distance = b[lane] & 31, segment = c[lane] >> 8 & 31;
    int32_t bound = (lane & segment) | (c[lane] & 31 & ~segment);
    int32_t source = (ptx_spread(mode == UP) & (lane - distance)) |
                     (ptx_spread(mode == DOWN) & (lane + distance)) |
                     (ptx_spread(mode == BUTTERFLY) & (lane ^ distance)) |
                     (ptx_spread(mode == INDEX) & ((lane & segment) | (distance & ~segment)));
    int32_t direction = (int32_t)ptx_spread(mode == UP);
    meeting->flags[lane] = (source ^ direction) <= (bound ^ direction);
    sources[lane] = ptx_choose(meeting->flags[lane], source, lane);
    offered[lane] = ptx_choose(meeting->lanes & ptx_lane_bits[lane], meeting->a[lane], PTX_POISON);
  }
  PTX_EACH_LANE(lane) meeting->values[lane] = offered[sources[lane]];
}

PTX_VERSIONED(shuffle, (ptx_warp * warp, ptx_meeting *meeting), (void)warp; shuffle_lanes(meeting))

static void share(ptx_meeting *meeting, uint32_t value, bool flag) {
  PTX_EACH_LANE(lane) {
    meeting->values[lane] = value;
    meeting->flags[lane] = flag;
  }
}

enum { ALL, ANY, UNIFORM, BALLOT };

static void vote(ptx_warp *warp, ptx_meeting *meeting) {
  (void)warp;
  ptx_mask ayes = 0, voters = meeting->lanes;
  PTX_EACH_LANE_IN(lane, voters) ayes |= meeting->a[lane] << lane;
  const uint32_t outcomes[] = {ayes == voters, ayes != 0, !ayes || ayes == voters, ayes};
  share(meeting, outcomes[meeting->instruction->option], false);
}

static void match(ptx_warp *warp, ptx_meeting *meeting) {
  (void)warp;
  share(meeting, 0, false);
  PTX_EACH_LANE_IN(lane, meeting->lanes) {
    PTX_EACH_LANE_IN(other, meeting->lanes) {
      if (meeting->a[lane] == meeting->a[other] && meeting->b[lane] == meeting->b[other])
        meeting->values[lane] |= 1u << other;
    }
  }
  bool are_equal = meeting->values[__builtin_ctz(meeting->lanes)] == meeting->lanes;
  if (meeting->instruction->option == ALL)
    share(meeting, are_equal ? meeting->lanes : 0, are_equal);
}

static void elect(ptx_warp *warp, ptx_meeting *meeting) {
  (void)warp;
  int leader = __builtin_ctz(meeting->lanes);
  share(meeting, leader, false);
  meeting->flags[leader] = true;
}

enum { ADD, MIN, MAX, AND, OR, XOR, OPERATION = 7, SIGNED = 8, FLOAT = 16, NAN_WINS = 32 };

/* A key that orders as unsigned integers do. */
static uint32_t rank(uint32_t value, uint32_t option) {
  if (option & FLOAT && value & PTX_SIGN_BIT) return ~value;
  return option & (SIGNED | FLOAT) ? value ^ PTX_SIGN_BIT : value;
}

static uint32_t combine(uint32_t a, uint32_t b, uint32_t option) {
  bool is_a_nan = isnan(ptx_float(a));
  if (option & FLOAT && (is_a_nan || isnan(ptx_float(b))))
    return option & NAN_WINS ? PTX_NAN_BITS : is_a_nan ? b : a;
  bool is_less = rank(a, option) < rank(b, option);
  const uint32_t results[] = {a + b, is_less ? a : b, is_less ? b : a, a & b, a | b, a ^ b};
  return results[option & OPERATION];
}

static void reduce(ptx_warp *warp, ptx_meeting *meeting) {
  (void)warp;
  uint32_t option = meeting->instruction->option, total = meeting->a[__builtin_ctz(meeting->lanes)];
  PTX_EACH_LANE_IN(lane, meeting->lanes & (meeting->lanes - 1))
  total = combine(total, meeting->a[lane], option);
  share(meeting, option & FLOAT ? ptx_canonical_bits(ptx_float(total)) : total, false);
}

/* Emits a collective whose last operand is its members, and whose result is d or d|p. */
static void emit_with_results(ptx_parser *parser, ptx_instruction instruction) {
  const ptx_operand *target = ptx_operand_at(parser, 0);
  bool has_flag = target->kind == PTX_OPERAND_BOTH;
  instruction.result_rows = has_flag ? 2 : 1;
  ptx_slot members = ptx_source(parser, parser->statement.operand_count - 1, PTX_B32);
  ptx_slot value = ptx_emit_collective(parser, instruction, members);
  ptx_assign(parser, has_flag ? &target->items[0] : target, PTX_B32, value);
  if (has_flag)
    ptx_assign(parser, &target->items[1], PTX_PRED,
               ptx_word_to_predicate(parser, ptx_word(value, 1)));
}

static void decode_shfl(ptx_parser *parser, int variant) {
  (void)variant;
  static ptx_collective *const versions[] = PTX_VERSIONS(shuffle);
  ptx_expect_choice(parser, "sync");
  int mode = ptx_expect_choice(parser, "up down bfly idx");
  ptx_expect_type(parser, PTX_SET(B32));
  ptx_expect_operands(parser, 5);
  emit_with_results(parser, (ptx_instruction){.collective = versions[parser->host_version],
                                              .a = ptx_source(parser, 1, PTX_B32),
                                              .b = ptx_source(parser, 2, PTX_B32),
                                              .c = ptx_source(parser, 3, PTX_B32),
                                              .option = mode});
}

static void decode_vote(ptx_parser *parser, int variant) {
  (void)variant;
  ptx_expect_choice(parser, "sync");
  int mode = ptx_expect_choice(parser, "all any uni ballot");
  ptx_type type = ptx_expect_type(parser, mode == BALLOT ? PTX_SET(B32) : PTX_SET(PRED));
  ptx_expect_operands(parser, 3);
  ptx_instruction instruction = {.collective = vote, .option = mode, .result_rows = 1};
  instruction.a = ptx_predicate_to_word(parser, ptx_source(parser, 1, PTX_PRED));
  ptx_slot value = ptx_emit_collective(parser, instruction, ptx_source(parser, 2, PTX_B32));
  ptx_assign_result(parser, type, mode == BALLOT ? value : ptx_word_to_predicate(parser, value));
}

static void decode_match(ptx_parser *parser, int variant) {
  (void)variant;
  ptx_expect_choice(parser, "sync");
  int mode = ptx_expect_choice(parser, "all any");
  ptx_type type = ptx_expect_type(parser, PTX_SET(B32) | PTX_SET(B64));
  ptx_expect_operands(parser, 3);
  ptx_slot value = ptx_source(parser, 1, type);
  emit_with_results(parser, (ptx_instruction){.collective = match,
                                              .a = value,
                                              .b = ptx_is_wide(type) ? ptx_word(value, 1) : 0,
                                              .option = mode});
}

static void decode_redux(ptx_parser *parser, int variant) {
  (void)variant;
  ptx_expect_choice(parser, "sync");
  uint32_t option = ptx_expect_choice(parser, "add min max and or xor");
  ptx_type type = ptx_expect_type(
      parser, option >= AND ? PTX_SET(B32) : PTX_WORD_TYPES | (option == ADD ? 0 : PTX_SET(F32)));
  ptx_require(parser, true, 80);
  ptx_require_specific(parser, type == PTX_F32, 100);
  ptx_expect_operands(parser, 3);
  ptx_slot value = ptx_source(parser, 1, type);
  if (type == PTX_S32) option |= SIGNED;
  if (type == PTX_F32) option |= FLOAT | ptx_take(parser, "NaN") * NAN_WINS;
  if (type == PTX_F32 && ptx_take(parser, "abs")) value = ptx_stack(parser, value, 0, 31);
  emit_with_results(parser, (ptx_instruction){.collective = reduce, .a = value, .option = option});
}

static void decode_elect(ptx_parser *parser, int variant) {
  (void)variant;
  ptx_expect_choice(parser, "sync");
  ptx_require(parser, true, 90);
  ptx_expect_operands(parser, 2);
  emit_with_results(parser, (ptx_instruction){.collective = elect});
}

static void read_active_lanes(ptx_warp *warp, const ptx_instruction *instruction, ptx_mask lanes) {
  ptx_broadcast(warp, instruction->d, lanes, lanes);
}

static void decode_activemask(ptx_parser *parser, int variant) {
  (void)variant;
  ptx_expect_type(parser, PTX_SET(B32));
  ptx_expect_operands(parser, 1);
  ptx_emit(parser, (ptx_instruction){.kind = PTX_EFFECT,
                                     .effect = read_active_lanes,
                                     .d = ptx_target(parser, ptx_operand_at(parser, 0), PTX_B32)});
}

const ptx_opcode ptx_collective_opcodes[] = {{"shfl", decode_shfl, 0},
                                             {"vote", decode_vote, 0},
                                             {"match", decode_match, 0},
                                             {"redux", decode_redux, 0},
                                             {"elect", decode_elect, 0},
                                             {"activemask", decode_activemask, 0},
                                             {0}};
