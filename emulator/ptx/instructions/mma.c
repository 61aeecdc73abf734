/* Decodes mma.sync. */
#include "emulator/ptx/instructions/mma.h"

#include "emulator/ptx/instructions/decode.h"

enum { MOST_ACCUMULATORS = 8, MOST_OPERANDS = 24 };

#define SMALL_FLOATS (PTX_EIGHT_BIT_FLOATS | PTX_SET(E3M2) | PTX_SET(E2M3) | PTX_SET(E2M1))
#define NIBBLES (PTX_SET(S4) | PTX_SET(U4))

/* The oldest target for the shapes m8 and m16 with one step, and m16 with more; 0 if none. */
static const struct family {
  ptx_type_set factors, sums;
  int targets[3];
} families[] = {
    {PTX_SET(F16), PTX_FLOAT_SUMS, {70, 75, 80}}, {PTX_SET(BF16), PTX_SET(F32), {0, 80, 80}},
    {PTX_SET(TF32), PTX_SET(F32), {0, 80, 80}},   {PTX_SET(F64), PTX_SET(F64), {80, 90, 90}},
    {PTX_BYTE_TYPES, PTX_SET(S32), {75, 80, 80}}, {NIBBLES, PTX_SET(S32), {75, 80, 80}},
    {PTX_SET(B1), PTX_SET(S32), {75, 80, 80}},    {SMALL_FLOATS, PTX_FLOAT_SUMS, {0, 89, 89}}};

typedef struct product {
  ptx_mma_form form;
  ptx_type d_type, c_type;
  bool is_quads;
  int32_t scaling;
} product;

static const struct family *take_types(ptx_parser *parser, product *taken) {
  taken->d_type = ptx_expect_type(parser, PTX_FLOAT_SUMS | PTX_SET(S32) | PTX_SET(F64));
  const struct family *family = families;
  ptx_type_set all = 0;
  for (size_t i = 0; i < sizeof families / sizeof *families; i++) all |= families[i].factors;
  taken->form.a_type = ptx_expect_type(parser, all);
  while (!ptx_is_in(taken->form.a_type, family->factors)) family++;
  taken->form.b_type = ptx_expect_type(parser, family->factors);
  taken->c_type = ptx_expect_type(parser, family->sums);
  ptx_forbid(parser, !ptx_is_in(taken->d_type, family->sums));
  return family;
}

static void take_scaling(ptx_parser *parser, product *taken) {
  enum { MXF8F6F4, MXF4, MXF4NVF4 };
  int kind = ptx_expect_choice(parser, "kind::mxf8f6f4 kind::mxf4 kind::mxf4nvf4");
  int size = ptx_take_choice(parser, "scale_vec::1X scale_vec::2X scale_vec::4X");
  int count = 1 << (size < 0 ? kind == MXF4 : size);
  bool is_fine =
      ptx_expect_type(parser, PTX_SET(UE8M0) | (count == 4 ? PTX_SET(UE4M3) : 0)) == PTX_UE4M3;
  ptx_require_specific(parser, true, 120);
  ptx_forbid(parser, kind == MXF4NVF4 ? count == 1 : count != 1 << kind);
  ptx_forbid(parser, kind != MXF8F6F4 &&
                         (taken->form.a_type != PTX_E2M1 || taken->form.b_type != PTX_E2M1));
  ptx_forbid(parser, taken->c_type != PTX_F32 || taken->d_type != PTX_F32);
  taken->form.flags |= (kind == MXF8F6F4) * PTX_MMA_PADDED;
  taken->scaling = count | is_fine * PTX_MMA_FINE_SCALES;
}

static void take_options(ptx_parser *parser, product *taken) {
  ptx_mma_form *form = &taken->form;
  if (form->a_type == PTX_B1) {
    ptx_expect_choice(parser, "popc");
    form->flags |= ptx_expect_choice(parser, "and xor") * PTX_MMA_XOR;
  } else if (taken->d_type == PTX_S32) {
    form->flags |= ptx_take(parser, "satfinite") * PTX_MMA_SATURATES;
  } else if (taken->d_type == PTX_F64) {
    ptx_take(parser, "rn");
  } else if (ptx_is_in(form->a_type, SMALL_FLOATS) && ptx_take(parser, "block_scale")) {
    take_scaling(parser, taken);
  } else if (ptx_is_in(form->a_type, SMALL_FLOATS)) {
    bool is_padded = ptx_take(parser, "kind::f8f6f4");
    ptx_require_specific(parser, is_padded, 120);
    ptx_forbid(parser, !is_padded && !(ptx_is_in(form->a_type, PTX_EIGHT_BIT_FLOATS) &&
                                       ptx_is_in(form->b_type, PTX_EIGHT_BIT_FLOATS)));
    form->flags |= PTX_MMA_PADDED;
  }
}

static void take_shape(ptx_parser *parser, const struct family *family, product *taken) {
  static const unsigned depths[] = {4, 16, 32, 128, 4, 8, 16, 32, 64, 128, 256};
  ptx_mma_form *form = &taken->form;
  int shape = ptx_expect_choice(parser,
                                "m8n8k4 m8n8k16 m8n8k32 m8n8k128 m16n8k4 m16n8k8 m16n8k16 m16n8k32 "
                                "m16n8k64 m16n8k128 m16n8k256");
  bool is_tall = shape >= 4, is_double = form->a_type == PTX_F64;
  unsigned bits = form->flags & PTX_MMA_PADDED ? 8 : is_double ? 32 : ptx_bits(form->a_type);
  unsigned steps = depths[shape] * bits / (4 * 32);
  taken->is_quads = shape == 0 && form->a_type == PTX_F16;
  if (taken->is_quads) {
    form->steps = 2;
    return;
  }
  int target = family->targets[is_tall + (steps > 1)];
  ptx_forbid(parser, !target || !steps ||
                         steps > (!is_tall    ? 1u
                                  : is_double ? 4
                                              : 2) ||
                         (!is_tall && form->a_type == PTX_F16));
  ptx_forbid(parser, taken->scaling && steps != 2);
  ptx_require(parser, true, target);
  form->steps = steps;
  form->flags |= is_tall * PTX_MMA_TALL;
}

static product take_product(ptx_parser *parser) {
  product taken = {0};
  ptx_expect_choice(parser, "sync");
  ptx_expect_choice(parser, "aligned");
  if (ptx_take(parser, "sp sp::ordered_metadata")) ptx_fail(parser, "unknown instruction 'mma.sp'");
  const struct family *family = take_types(parser, &taken);
  take_options(parser, &taken);
  take_shape(parser, family, &taken);
  unsigned layouts = ptx_expect_choice(parser, "row col") * PTX_MMA_A_BY_COLUMNS;
  layouts |= ptx_expect_choice(parser, "col row") * PTX_MMA_B_BY_ROWS;
  ptx_forbid(parser, layouts && !taken.is_quads);
  taken.form.flags |= layouts | (taken.c_type == PTX_F16) * PTX_MMA_HALF_C |
                      (taken.d_type == PTX_F16) * PTX_MMA_HALF_D;
  return taken;
}

static ptx_slot *read_fragment(ptx_parser *parser, size_t index, size_t count, ptx_type type,
                               ptx_slot *slots) {
  bool is_half = type == PTX_F16;
  const ptx_operand *items = ptx_items(parser, ptx_operand_at(parser, index), count >> is_half);
  for (size_t i = 0; i < count; i++) {
    ptx_slot value = ptx_read(parser, &items[i >> is_half], is_half ? PTX_B32 : type);
    slots[i] = is_half ? ptx_float_element(parser, value, PTX_F16X2, i % 2, false) : value;
  }
  return slots + count;
}

static void decode_mma(ptx_parser *parser, int variant) {
  (void)variant;
  product taken = take_product(parser);
  ptx_mma_form form = taken.form;
  ptx_expect_operands(parser, taken.scaling ? 8 : 4);
  size_t halves = form.flags & PTX_MMA_TALL ? 2 : 1;
  size_t count = taken.is_quads ? MOST_ACCUMULATORS : 2 * halves;
  bool is_half = taken.d_type == PTX_F16, is_double = taken.d_type == PTX_F64;
  const ptx_operand *targets = ptx_items(parser, ptx_operand_at(parser, 0), count >> is_half);

  ptx_slot list[MOST_OPERANDS];
  for (size_t i = 0; i < count; i++)
    list[i] = is_half ? ptx_temporary(parser, 1) : ptx_target(parser, &targets[i], taken.d_type);
  ptx_type word = is_double ? PTX_F64 : PTX_B32;
  ptx_slot *end = read_fragment(parser, 3, count, taken.c_type, list + count);
  end = read_fragment(parser, 1, halves * form.steps, word, end);
  end = read_fragment(parser, 2, form.steps, word, end);
  for (size_t i = 4; i < parser->statement.operand_count; i += 2) {
    end = read_fragment(parser, i, 1, PTX_B32, end);
    end = read_fragment(parser, i + 1, 2, PTX_U16, end);
  }

  ptx_instruction instruction = {.kind = PTX_ALIGNED_EFFECT, .offset = taken.scaling};
  instruction.effect = taken.is_quads ? ptx_multiply_quads
                       : is_double    ? ptx_multiply_doubles
                                      : ptx_multiply_fragments[parser->host_version];
  memcpy(&instruction.option, &form, sizeof form);
  ptx_emit_with_list(parser, instruction, list, end - list, count);
  for (size_t i = 0; is_half && i < count; i += 2) {
    ptx_slot low = ptx_from_single(parser, list[i], PTX_F16, (ptx_narrowing){0});
    ptx_slot high = ptx_from_single(parser, list[i + 1], PTX_F16, (ptx_narrowing){0});
    ptx_assign(parser, &targets[i / 2], PTX_B32, ptx_stack(parser, low, high, 16));
  }
}

const ptx_opcode ptx_mma_opcodes[] = {{"mma", decode_mma, 0}, {0}};
