/* Instructions that only order memory or guide caches and schedulers. This machine has no caches
 * and performs every access at once, so they are checked and then do nothing. */
#include "emulator/ptx/instructions/decode.h"

static void take_proxy(ptx_parser *parser) {
  enum { ALIAS, ASYNC, TENSOR_MAP };
  int proxy = ptx_expect_choice(parser, "alias async tensormap::generic async::generic");
  ptx_require(parser, proxy != ALIAS, 90);
  if (proxy == ASYNC) ptx_take_space(parser, 1 << PTX_GLOBAL | 1 << PTX_SHARED);
  bool acquires = proxy > ASYNC && ptx_expect_choice(parser, "release acquire");
  if (proxy > TENSOR_MAP)
    ptx_expect_choice(parser, "sync_restrict::shared::cta sync_restrict::shared::cluster");
  ptx_forbid(parser, proxy > ASYNC && !ptx_take_scope(parser));
  ptx_expect_operands(parser, proxy == TENSOR_MAP && acquires ? 2 : 0);
}

enum { FENCE, MEMBAR };

static void decode_fence(ptx_parser *parser, int variant) {
  if (ptx_take(parser, "proxy")) {
    take_proxy(parser);
    return;
  }
  ptx_expect_operands(parser, 0);
  if (variant == MEMBAR) {
    ptx_expect_choice(parser, "cta gl sys");
    return;
  }
  ptx_take(parser, "sc acq_rel acquire release");
  ptx_take_since(parser, "mbarrier_init sync_restrict::shared::cta sync_restrict::shared::cluster",
                 90);
  ptx_forbid(parser, !ptx_take_scope(parser));
}

static void decode_griddepcontrol(ptx_parser *parser, int variant) {
  (void)variant;
  if (ptx_expect_choice(parser, "launch_dependents wait"))
    parser->routine->function->traits |= PTX_WAITS_FOR_GRIDS;
  ptx_require(parser, true, 90);
  ptx_expect_operands(parser, 0);
}

static void decode_prefetch(ptx_parser *parser, int variant) {
  (void)variant;
  ptx_space space = ptx_take_space(parser, ~(1u << PTX_SHARED));
  ptx_expect_choice(parser, "L1 L2 L2::evict_last L2::evict_normal tensormap");
  ptx_expect_operands(parser, 1);
  ptx_access_at(parser, ptx_operand_at(parser, 0), space);
}

static void decode_applypriority(ptx_parser *parser, int variant) {
  (void)variant;
  ptx_space space = ptx_take_space(parser, 1 << PTX_GLOBAL);
  ptx_expect_choice(parser, "L2::evict_normal");
  ptx_require(parser, true, 80);
  ptx_expect_operands(parser, 2);
  ptx_access_at(parser, ptx_operand_at(parser, 0), space);
}

static void decode_createpolicy(ptx_parser *parser, int variant) {
  (void)variant;
  enum { FRACTIONAL, RANGE, CONVERSION };
  int form = ptx_expect_choice(parser, "fractional range cvt");
  if (form == RANGE) ptx_take(parser, "global");
  ptx_expect_choice(parser,
                    form == CONVERSION
                        ? "L2"
                        : "L2::evict_last L2::evict_normal L2::evict_first L2::evict_unchanged");
  ptx_take(parser, "L2::evict_first L2::evict_unchanged");
  ptx_expect_type(parser, PTX_SET(B64));
  ptx_require(parser, true, 80);
  bool has_one = form == FRACTIONAL && parser->statement.operand_count == 1;
  ptx_expect_operands(parser, form == RANGE ? 4 : has_one ? 1 : 2);
  ptx_assign_result(parser, PTX_B64, 0);
}

static void decode_setmaxnreg(ptx_parser *parser, int variant) {
  (void)variant;
  ptx_expect_choice(parser, "inc dec");
  ptx_expect_choice(parser, "sync");
  ptx_expect_choice(parser, "aligned");
  ptx_expect_type(parser, PTX_SET(U32));
  ptx_require_specific(parser, true, 90);
  ptx_expect_operands(parser, 1);
  uint64_t count = ptx_immediate(parser, ptx_operand_at(parser, 0), 256);
  if (count < 24 || count % 8) ptx_fail(parser, "expected a multiple of 8 from 24 to 256");
}

static void decode_nanosleep(ptx_parser *parser, int variant) {
  (void)variant;
  ptx_expect_type(parser, PTX_SET(U32));
  ptx_expect_operands(parser, 1);
  ptx_source(parser, 0, PTX_U32);
}

const ptx_opcode ptx_hint_opcodes[] = {{"griddepcontrol", decode_griddepcontrol, 0},
                                       {"fence", decode_fence, FENCE},
                                       {"membar", decode_fence, MEMBAR},
                                       {"prefetch", decode_prefetch, 0},
                                       {"prefetchu", decode_prefetch, 0},
                                       {"applypriority", decode_applypriority, 0},
                                       {"createpolicy", decode_createpolicy, 0},
                                       {"setmaxnreg", decode_setmaxnreg, 0},
                                       {"nanosleep", decode_nanosleep, 0},
                                       {0}};
