/* The products of mma.sync. */
#include <math.h>

#include "emulator/ptx/instructions/fragments.h"
#include "emulator/ptx/machine/machine.h"

/* Multiplies one half of A's rows, or B's columns if `half` is -1, by the scales that `operands`
 * select: the word of scales, its first byte, and the lane of each group that holds it. */
static void apply_scales(const ptx_warp *warp, const ptx_instruction *instruction,
                         const ptx_slot *operands, size_t count, int half, ptx_fragment *scaled) {
  unsigned scale_count = instruction->offset & ~PTX_MMA_FINE_SCALES;
  for (unsigned lane = 0; lane < PTX_LANES; lane++) {
    unsigned g = lane / GROUP_SIZE, t = lane % GROUP_SIZE;
    unsigned first_byte = ptx_row(warp, operands[1])[lane],
             chosen = ptx_row(warp, operands[2])[lane];
    unsigned holder = (half < 0 ? chosen : 2 * chosen + half) % GROUP_SIZE;
    uint32_t scales = ptx_row(warp, operands[0])[g * GROUP_SIZE + holder];
    for (size_t i = 0; i < count; i++) {
      unsigned quarter = (i >= count / 2) * 2 + t / 2;
      uint32_t code = scales >> 8 * ((first_byte + quarter * scale_count / 4) % 4);
      scaled->values[i][half < 0 ? t * GROUPS + g % 2 * GROUP_SIZE + g / 2 : lane] *= ptx_float(
          instruction->offset & PTX_MMA_FINE_SCALES ? ptx_widen(ptx_formats[PTX_E4M3], code & 0x7F)
                                                    : ptx_widen_scale(code));
    }
  }
}

/* Returns the number of elements. Step s is in registers[s * stride]. */
PTX_INLINE size_t widen_fragment(const ptx_warp *warp, const ptx_slot *registers, size_t stride,
                                 ptx_mma_form form, bool is_b, ptx_fragment *widened) {
  size_t count = 0;
  for (size_t step = 0; step < form.steps; step++)
    count = ptx_widen_step(ptx_row(warp, registers[step * stride]), form, is_b, widened, count);
  return count;
}

PTX_INLINE void multiply_fragments(ptx_warp *warp, const ptx_instruction *instruction) {
  ptx_mma_form form = ptx_mma_form_of(instruction);
  size_t halves = form.flags & PTX_MMA_TALL ? 2 : 1;
  const ptx_slot *d = instruction->list, *c = d + 2 * halves, *a = c + 2 * halves;
  const ptx_slot *b = a + halves * form.steps;
  const ptx_slot *scales = b + form.steps;

  ptx_fragment a_fragment, b_fragment;
  _Alignas(32) float products[4][PTX_LANES];
  size_t count = widen_fragment(warp, b, 1, form, true, &b_fragment);
  if (instruction->offset) apply_scales(warp, instruction, scales + 3, count, -1, &b_fragment);
  for (size_t half = 0; half < halves; half++) {
    widen_fragment(warp, a + half, halves, form, false, &a_fragment);
    if (instruction->offset) apply_scales(warp, instruction, scales, count, (int)half, &a_fragment);
    ptx_multiply_rows(&a_fragment, &b_fragment, count, &products[2 * half]);
  }

  bool is_integer =
      ptx_is_in(form.a_type, PTX_BYTE_TYPES | PTX_SET(S4) | PTX_SET(U4) | PTX_SET(B1));
  _Alignas(32) uint32_t results[4][PTX_LANES]; /* D may share registers with C in any order. */
  for (size_t i = 0; i < 2 * halves; i++) {
    const uint32_t *addends = ptx_row(warp, c[i]);
    if (is_integer) {
      PTX_EACH_LANE(lane)
      results[i][lane] = ptx_add_integer_sum(products[i][lane], addends[lane], form);
    } else {
      PTX_EACH_LANE(lane)
      ptx_put_f32(results[i], lane, products[i][lane] + ptx_float(addends[lane]));
    }
  }
  for (size_t i = 0; i < 2 * halves; i++) {
    uint32_t *row = ptx_row(warp, d[i]);
    PTX_EACH_LANE(lane) row[lane] = results[i][lane];
  }
}

PTX_VERSIONED(multiply_fragments,
              (ptx_warp * warp, const ptx_instruction *instruction, ptx_mask lanes), (void)lanes;
              multiply_fragments(warp, instruction))
ptx_effect *const ptx_multiply_fragments[2] = PTX_VERSIONS(multiply_fragments);

void ptx_multiply_doubles(ptx_warp *warp, const ptx_instruction *instruction, ptx_mask lanes) {
  ptx_mma_form form = ptx_mma_form_of(instruction);
  size_t halves = form.flags & PTX_MMA_TALL ? 2 : 1;
  const ptx_slot *d = instruction->list, *c = d + 2 * halves, *a = c + 2 * halves;
  const ptx_slot *b = a + halves * form.steps;
  double results[4][PTX_LANES];
  for (size_t i = 0; i < 2 * halves; i++) {
    PTX_EACH_LANE_IN(lane, lanes) {
      int row = lane / GROUP_SIZE, column = 2 * (lane % GROUP_SIZE) + i % 2;
      double sum = ptx_get_f64(ptx_row(warp, c[i]), (int)lane);
      for (int k = 0; k < form.steps * GROUP_SIZE; k++) {
        int step = k / GROUP_SIZE, t = k % GROUP_SIZE;
        sum = fma(ptx_get_f64(ptx_row(warp, a[step * halves + i / 2]), GROUP_SIZE * row + t),
                  ptx_get_f64(ptx_row(warp, b[step]), GROUP_SIZE * column + t), sum);
      }
      results[i][lane] = sum;
    }
  }
  for (size_t i = 0; i < 2 * halves; i++) {
    PTX_EACH_LANE_IN(lane, lanes) ptx_put_f64(ptx_row(warp, d[i]), (int)lane, results[i][lane]);
  }
}

/* Product `quad` belongs to lanes 4 quad to 4 quad + 3, and to those 16 later. */
static unsigned quad_lane(unsigned quad, unsigned index) {
  return quad * GROUP_SIZE + index % GROUP_SIZE + index / GROUP_SIZE * 16;
}

/* Element k of row `index` of A, or of column `index` of B. */
static float quad_factor(const ptx_warp *warp, const ptx_slot *rows, bool is_transposed,
                         unsigned quad, unsigned index, unsigned k) {
  unsigned lane = quad_lane(quad, is_transposed ? (index & GROUP_SIZE) + k : index);
  unsigned element = is_transposed ? index % GROUP_SIZE : k;
  uint32_t code = ptx_row(warp, rows[element / 2])[lane] >> 16 * (element % 2);
  return ptx_float(ptx_widen(ptx_formats[PTX_F16], code));
}

/* The row, times 8, plus the column of a lane's accumulator i. */
static unsigned quad_place(unsigned lane, unsigned i, bool is_half) {
  unsigned upper = lane / 16 * GROUP_SIZE;
  if (is_half) return (upper + lane % GROUP_SIZE) * GROUPS + i;
  return (upper + (lane & 1) + (i & 2)) * GROUPS + (i & 4) + (lane & 2) + (i & 1);
}

void ptx_multiply_quads(ptx_warp *warp, const ptx_instruction *instruction, ptx_mask lanes) {
  unsigned flags = ptx_mma_form_of(instruction).flags;
  const ptx_slot *d = instruction->list, *c = d + GROUPS, *a = c + GROUPS, *b = a + 2;
  float sums[4][GROUPS * GROUPS];
  PTX_EACH_LANE_IN(lane, lanes) {
    for (unsigned i = 0, quad = lane % 16 / GROUP_SIZE; i < GROUPS; i++) {
      unsigned place = quad_place(lane, i, flags & PTX_MMA_HALF_C);
      float sum = ptx_float(ptx_row(warp, c[i])[lane]);
      for (unsigned k = 0; k < GROUP_SIZE; k++)
        sum += quad_factor(warp, a, flags & PTX_MMA_A_BY_COLUMNS, quad, place / GROUPS, k) *
               quad_factor(warp, b, flags & PTX_MMA_B_BY_ROWS, quad, place % GROUPS, k);
      sums[quad][place] = sum;
    }
  }
  PTX_EACH_LANE_IN(lane, lanes) {
    for (unsigned i = 0; i < GROUPS; i++)
      ptx_put_f32(ptx_row(warp, d[i]), (int)lane,
                  sums[lane % 16 / GROUP_SIZE][quad_place(lane, i, flags & PTX_MMA_HALF_D)]);
  }
}
