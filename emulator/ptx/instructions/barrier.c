/* Barriers. The lanes of a warp meet first, and then the warp arrives as one. */
#include "emulator/ptx/instructions/decode.h"
#include "emulator/ptx/machine/machine.h"

enum { SYNC, ARRIVE, REDUCE };
enum { AND, OR, POPC };

void ptx_release_barrier(ptx_block *block, ptx_barrier *barrier) {
  uint32_t expected = barrier->expected_warps ? barrier->expected_warps : block->live_warp_count;
  if (barrier->arrived_warps < expected) return;
  PTX_EACH_LANE_IN(index, barrier->waiting_warps) {
    block->warps[index].barrier = NULL;
    block->warps[index].tally = barrier->tally;
  }
  *barrier = (ptx_barrier){0};
}

/* `a` is the barrier, `b` its number of threads or 0 for all, and `c` each lane's vote. */
static void arrive(ptx_warp *warp, ptx_meeting *meeting) {
  const ptx_instruction *instruction = meeting->instruction;
  int first = __builtin_ctz(meeting->lanes);
  uint32_t number = meeting->a[first], threads = meeting->b[first];
  if (number >= PTX_BARRIER_COUNT || threads % PTX_LANES)
    ptx_fault(warp, instruction, meeting->lanes, PTX_ILLEGAL_INSTRUCTION,
              "there is no barrier %u for %u threads", number, threads);
  ptx_barrier *barrier = &warp->block->barriers[number];
  uint32_t all = warp->block->warp_count, expected = threads / PTX_LANES;
  if (barrier->arrived_warps++ &&
      (expected ? expected : all) != (barrier->expected_warps ? barrier->expected_warps : all))
    ptx_fault(warp, instruction, meeting->lanes, PTX_ILLEGAL_INSTRUCTION,
              "warps disagree on how many threads barrier %u is for", number);
  barrier->expected_warps = expected;
  if (instruction->option == REDUCE) {
    barrier->tally.threads += __builtin_popcount(meeting->lanes);
    PTX_EACH_LANE_IN(lane, meeting->lanes) barrier->tally.votes += meeting->c[lane];
  }
  if (instruction->option != ARRIVE) {
    barrier->waiting_warps |= 1u << warp->index;
    warp->barrier = instruction;
  }
  ptx_release_barrier(warp->block, barrier);
}

static void read_tally(ptx_warp *warp, const ptx_instruction *instruction, ptx_mask lanes) {
  ptx_tally tally = warp->tally;
  const uint32_t outcomes[] = {tally.votes == tally.threads, tally.votes != 0, tally.votes};
  ptx_broadcast(warp, instruction->d, outcomes[instruction->option], lanes);
}

static void just_meet(ptx_warp *warp, ptx_meeting *meeting) {
  (void)warp;
  (void)meeting;
}

static void wait_for_cluster(ptx_warp *warp, ptx_meeting *meeting) {
  if (++warp->cluster_waits > warp->block->team->phase) warp->barrier = meeting->instruction;
}

void ptx_release_cluster(ptx_team *team) {
  if (team->arrived_warps < team->live_warp_count) return;
  team->arrived_warps = 0;
  team->phase++;
  for (uint32_t i = 0; i < team->block_count; i++) {
    for (uint32_t j = 0; j < team->blocks[i].warp_count; j++) {
      ptx_warp *warp = &team->blocks[i].warps[j];
      if (warp->barrier && warp->barrier->collective == wait_for_cluster) warp->barrier = NULL;
    }
  }
}

static void arrive_in_cluster(ptx_warp *warp, ptx_meeting *meeting) {
  if (warp->cluster_arrivals++ != warp->cluster_waits)
    ptx_fault(warp, meeting->instruction, meeting->lanes, PTX_ILLEGAL_INSTRUCTION,
              "a second arrival at the cluster barrier with no wait between");
  warp->block->team->arrived_warps++;
  ptx_release_cluster(warp->block->team);
}

static void decode_cluster_barrier(ptx_parser *parser) {
  bool waits = ptx_expect_choice(parser, "arrive wait");
  ptx_take(parser, waits ? "acquire" : "release relaxed");
  ptx_take(parser, "aligned");
  ptx_expect_operands(parser, 0);
  ptx_emit_collective(parser,
                      (ptx_instruction){.collective = waits ? wait_for_cluster : arrive_in_cluster},
                      ptx_constant(parser, PTX_ALL_LANES));
  parser->routine->function->traits |= PTX_MEETS_CLUSTER;
}

static void finish_reduction(ptx_parser *parser) {
  int operation = ptx_expect_choice(parser, "and or popc");
  ptx_type type = ptx_expect_type(parser, operation == POPC ? PTX_SET(U32) : PTX_SET(PRED));
  ptx_slot value = ptx_temporary(parser, 1);
  ptx_emit(parser, (ptx_instruction){
                       .kind = PTX_EFFECT, .effect = read_tally, .d = value, .option = operation});
  ptx_assign_result(parser, type, operation == POPC ? value : ptx_word_to_predicate(parser, value));
}

enum { BAR, BARRIER };

static void decode_barrier(ptx_parser *parser, int variant) {
  if (variant == BAR && ptx_take(parser, "warp")) {
    ptx_expect_choice(parser, "sync");
    ptx_expect_operands(parser, 1);
    ptx_emit_collective(parser, (ptx_instruction){.collective = just_meet},
                        ptx_source(parser, 0, PTX_B32));
    return;
  }
  if (variant == BARRIER && ptx_take_since(parser, "cluster", 90)) {
    decode_cluster_barrier(parser);
    return;
  }
  ptx_take(parser, "cta");
  if (variant == BARRIER) ptx_take(parser, "aligned");
  int mode = ptx_expect_choice(parser, "sync arrive red");
  size_t first = mode == REDUCE, fewest = mode == REDUCE ? 3 : 1;
  bool has_count = mode == ARRIVE || parser->statement.operand_count > fewest;
  ptx_expect_operands(parser, fewest + has_count);
  ptx_instruction arrival = {.collective = arrive,
                             .a = ptx_source(parser, first, PTX_U32),
                             .b = has_count ? ptx_source(parser, first + 1, PTX_U32) : 0,
                             .option = mode};
  if (mode == REDUCE)
    arrival.c = ptx_predicate_to_word(parser, ptx_source(parser, 2 + has_count, PTX_PRED));
  ptx_emit_collective(parser, arrival, ptx_constant(parser, PTX_ALL_LANES));
  if (mode == REDUCE) finish_reduction(parser);
}

const ptx_opcode ptx_barrier_opcodes[] = {
    {"bar", decode_barrier, BAR}, {"barrier", decode_barrier, BARRIER}, {0}};
