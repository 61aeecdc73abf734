/* Decodes wgmma. The four warps of a warpgroup meet at each of these instructions, and the last to
 * arrive acts for them all. */
#include <stdio.h>

#include "emulator/ptx/instructions/decode.h"
#include "emulator/ptx/instructions/mma.h"
#include "emulator/ptx/machine/machine.h"

enum { MOST_COLUMNS = 256, A_REGISTERS = 2 * PTX_WGMMA_STEPS, DEPTH_IN_BITS = 256 };
enum { FENCE, COMMIT, WAIT, MULTIPLY };

/* The first warp of the warpgroup, or NULL if `warp` must wait for the others. */
static ptx_warp *meet(ptx_warp *warp, const ptx_instruction *instruction) {
  uint32_t first = warp->index & -PTX_WARPGROUP_SIZE;
  if (first + PTX_WARPGROUP_SIZE > warp->block->warp_count)
    ptx_fault(warp, instruction, PTX_ALL_LANES, PTX_ILLEGAL_INSTRUCTION,
              "the warpgroup has fewer than 128 threads");
  ptx_warp *warps = &warp->block->warps[first];
  warp->barrier = instruction;
  /* A warp that has not started yet has no barrier: every one is released before a block ends. */
  for (int i = 0; i < PTX_WARPGROUP_SIZE; i++)
    if (warps[i].barrier != instruction) return NULL;
  for (int i = 0; i < PTX_WARPGROUP_SIZE; i++) warps[i].barrier = NULL;
  return warps;
}

static void multiply(ptx_warp *warp, const ptx_instruction *instruction, ptx_mask lanes) {
  (void)lanes;
  ptx_warp *warps = meet(warp, instruction);
  if (warps) ptx_multiply_in_warpgroup[warp->block->host_version](warps, instruction);
}

/* `option` is FENCE, COMMIT or WAIT, and `offset` the number of groups that a wait leaves. */
static void synchronise(ptx_warp *warp, const ptx_instruction *instruction, ptx_mask lanes) {
  (void)lanes;
  ptx_warp *warps = meet(warp, instruction);
  for (int i = 0; warps && i < PTX_WARPGROUP_SIZE; i++) {
    warps[i].product_groups += instruction->option == COMMIT;
    if (instruction->option == WAIT) ptx_land_products(&warps[i], instruction->offset);
  }
}

/* Returns the type of D. */
static ptx_type take_types(ptx_parser *parser, ptx_mma_form *form) {
  static const struct {
    ptx_type_set factors, sums;
  } families[] = {{PTX_SET(F16), PTX_FLOAT_SUMS}, {PTX_SET(BF16), PTX_SET(F32)},
                  {PTX_SET(TF32), PTX_SET(F32)},  {PTX_EIGHT_BIT_FLOATS, PTX_FLOAT_SUMS},
                  {PTX_BYTE_TYPES, PTX_SET(S32)}, {PTX_SET(B1), PTX_SET(S32)}};
  ptx_type d_type = ptx_expect_type(parser, PTX_FLOAT_SUMS | PTX_SET(S32));
  ptx_type_set factors = 0;
  for (size_t i = 0; i < sizeof families / sizeof *families; i++)
    if (ptx_is_in(d_type, families[i].sums)) factors |= families[i].factors;
  form->a_type = ptx_expect_type(parser, factors);
  size_t family = 0;
  while (!ptx_is_in(form->a_type, families[family].factors)) family++;
  form->b_type = ptx_expect_type(parser, families[family].factors);
  form->flags = (d_type == PTX_F16) * PTX_MMA_HALF_D;
  if (form->a_type == PTX_B1) {
    ptx_expect_choice(parser, "and");
    ptx_expect_choice(parser, "popc");
  } else if (d_type == PTX_S32) {
    form->flags |= ptx_take(parser, "satfinite") * PTX_MMA_SATURATES;
  }
  return d_type;
}

/* The registers of D and the type of A leave one shape possible. */
static void take_shape(ptx_parser *parser, ptx_type d_type, ptx_type a_type, size_t count) {
  size_t columns = count * (d_type == PTX_F16 ? 4 : 2);
  size_t unit = d_type == PTX_S32 && columns > 32 ? 16 : 8;
  if (!columns || columns > MOST_COLUMNS || columns % unit)
    ptx_fail(parser, "no shape has %zu accumulators of this type", count);
  char shape[32];
  snprintf(shape, sizeof shape, "m64n%zuk%u", columns, DEPTH_IN_BITS / ptx_bits(a_type));
  ptx_expect_choice(parser, shape);
}

static bool is_negated(ptx_parser *parser, size_t index) {
  const ptx_operand *scale = ptx_operand_at(parser, index);
  if (scale->kind != PTX_OPERAND_INTEGER || (scale->value != 1 && scale->value != UINT64_MAX))
    ptx_fail_at(parser, "expected 1 or -1, not", scale->token);
  return scale->value != 1;
}

static bool is_transposed(ptx_parser *parser, size_t index) {
  return ptx_immediate(parser, ptx_operand_at(parser, index), 1);
}

static ptx_slot read_scale_d(ptx_parser *parser, const ptx_operand *operand) {
  if (operand->kind == PTX_OPERAND_REGISTER) return ptx_read(parser, operand, PTX_PRED);
  return ptx_constant(parser, ptx_spread(ptx_immediate(parser, operand, 1)));
}

/* d, a, b, scale-d, then for floats two signs, and for 16-bit ones a transpose for each descriptor
 */
static void decode_product(ptx_parser *parser) {
  if (ptx_take(parser, "sp")) ptx_fail(parser, "unknown instruction 'wgmma.mma_async.sp'");
  ptx_mma_form form = {.steps = PTX_WGMMA_STEPS};
  ptx_type d_type = take_types(parser, &form);
  const ptx_operand *d = ptx_operand_at(parser, 0), *a = ptx_operand_at(parser, 1);
  bool is_a_shared = parser->statement.operand_count < 2 || a->kind != PTX_OPERAND_VECTOR;
  bool has_signs = d_type != PTX_S32, has_transposes = ptx_bits(form.a_type) == 16;
  ptx_expect_operands(parser, 4 + 2 * has_signs + has_transposes * (1 + is_a_shared));
  size_t result_count = d->kind == PTX_OPERAND_VECTOR ? d->count : 1, count = 0;
  take_shape(parser, d_type, form.a_type, result_count);

  ptx_slot list[MOST_COLUMNS / 2 + A_REGISTERS];
  for (; count < result_count; count++) list[count] = ptx_target(parser, &d->items[count], PTX_B32);
  for (size_t i = 0; !is_a_shared && i < A_REGISTERS; i++)
    list[count++] = ptx_read(parser, &ptx_items(parser, a, A_REGISTERS)[i], PTX_B32);
  ptx_instruction product = {.kind = PTX_ALIGNED_EFFECT, .effect = multiply, .accumulates = true};
  if (is_a_shared) product.a = ptx_read(parser, a, PTX_B64);
  product.b = ptx_source(parser, 2, PTX_B64);
  product.c = read_scale_d(parser, ptx_operand_at(parser, 3));
  product.offset = has_signs && is_negated(parser, 4) != is_negated(parser, 5);
  if (has_transposes && is_a_shared) form.flags |= is_transposed(parser, 6) * PTX_MMA_A_BY_COLUMNS;
  if (has_transposes) form.flags |= is_transposed(parser, 6 + is_a_shared) * PTX_MMA_B_BY_ROWS;
  memcpy(&product.option, &form, sizeof form);
  ptx_emit_with_list(parser, product, list, count, result_count);
}

static void decode_wgmma(ptx_parser *parser, int variant) {
  (void)variant;
  if (parser->target != 90 || parser->target_suffix != 'a')
    ptx_fail(parser, "the instruction needs .target sm_90a");
  int action = ptx_expect_choice(parser, "fence commit_group wait_group mma_async");
  ptx_expect_choice(parser, "sync");
  ptx_take(parser, "aligned");
  if (action == MULTIPLY) {
    decode_product(parser);
    return;
  }
  ptx_expect_operands(parser, action == WAIT);
  uint64_t kept = action == WAIT ? ptx_immediate(parser, ptx_operand_at(parser, 0), INT32_MAX) : 0;
  ptx_emit(parser, (ptx_instruction){.kind = PTX_ALIGNED_EFFECT,
                                     .effect = synchronise,
                                     .option = action,
                                     .offset = (int32_t)kept});
}

const ptx_opcode ptx_wgmma_opcodes[] = {{"wgmma", decode_wgmma, 0}, {0}};
