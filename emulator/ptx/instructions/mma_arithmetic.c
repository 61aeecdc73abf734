/* The products of mma.sync.
 *
 * In every shape lane 4g + t holds elements of row g (and g + 8) of A, C and D, and of column g of
 * B. Which k an element has does not matter: it is the same for A and B at the same step, lane t
 * and place in the register. The lane's columns of C and D are 2t and 2t + 1. */
#include <math.h>

#include "emulator/ptx/instructions/mma.h"
#include "emulator/ptx/machine/machine.h"
#include "emulator/ptx/types.h"

enum { GROUPS = 8, GROUP_SIZE = 4 };

/* One row of the product: its even columns, then its odd ones. */
typedef float columns __attribute__((vector_size(GROUPS * sizeof(float))));

PTX_INLINE ptx_mma_form form_of(const ptx_instruction *instruction) {
  ptx_mma_form form;
  memcpy(&form, &instruction->option, sizeof form);
  return form;
}

/* The element at bit `position` of each lane's word. Single precision holds all types but f64
 * exactly, and the sums of integer products too. */
PTX_INLINE void widen_row(float *values, const uint32_t *row, ptx_type type, unsigned position,
                          unsigned flags) {
#define WIDEN(expression) PTX_EACH_LANE(lane) values[lane] = (expression)
  unsigned spare = 32 - ptx_bits(type);
  if (type == PTX_TF32) {
    WIDEN(ptx_float(row[lane] & ~0x1FFFu));
  } else if (type == PTX_BF16) {
    WIDEN(ptx_float(row[lane] >> position << 16));
  } else if (type == PTX_F16) {
    WIDEN(ptx_float(ptx_widen(ptx_formats[PTX_F16], row[lane] >> position)));
  } else if (ptx_is_in(type, PTX_SET(S8) | PTX_SET(S4))) {
    WIDEN((float)((int32_t)(row[lane] << (spare - position)) >> spare));
  } else if (flags & PTX_MMA_XOR) { /* As 1 and -1, unequal bits multiply to -1. */
    WIDEN(row[lane] >> position & 1 ? 1.0f : -1.0f);
  } else if (ptx_is_in(type, PTX_SET(U8) | PTX_SET(U4) | PTX_SET(B1))) {
    WIDEN((float)(int32_t)(row[lane] << (spare - position) >> spare));
  } else {
    ptx_format format = ptx_formats[type];
    if (type == PTX_E2M1 && flags & PTX_MMA_PADDED) position += 2;
    WIDEN(ptx_float(ptx_widen(format, row[lane] >> position)));
  }
}

/* Adds the products of one element of each lane to eight rows. */
PTX_INLINE void accumulate(columns *sums, const float *a, const float *b) {
#define B_ROW(t) {b[t], b[8 + t], b[16 + t], b[24 + t], b[4 + t], b[12 + t], b[20 + t], b[28 + t]}
  columns b0 = B_ROW(0), b1 = B_ROW(1), b2 = B_ROW(2), b3 = B_ROW(3);
  for (int g = 0; g < GROUPS; g++, a += GROUP_SIZE)
    sums[g] += (a[0] * b0 + a[1] * b1) + (a[2] * b2 + a[3] * b3);
}

PTX_INLINE uint32_t add_integer(float sum, uint32_t c, ptx_mma_form form) {
  int32_t whole = (int32_t)sum;
  if (form.flags & PTX_MMA_XOR) whole = (form.steps * GROUP_SIZE * 32 - whole) / 2;
  int64_t total = (int64_t)whole + (int32_t)c;
  if (!(form.flags & PTX_MMA_SATURATES)) return total;
  return total > INT32_MAX ? INT32_MAX : total < INT32_MIN ? INT32_MIN : total;
}

PTX_INLINE void multiply_fragments(ptx_warp *warp, const ptx_instruction *instruction) {
  ptx_mma_form form = form_of(instruction);
  size_t halves = form.flags & PTX_MMA_TALL ? 2 : 1;
  const ptx_slot *d = instruction->list, *c = d + 2 * halves, *a = c + 2 * halves;
  const ptx_slot *b = a + halves * form.steps;
  unsigned bits = form.flags & PTX_MMA_PADDED ? 8 : ptx_bits(form.a_type);

  columns sums[2][GROUPS];
  for (int g = 0; g < GROUPS; g++) sums[0][g] = sums[1][g] = (columns){0};
  for (size_t step = 0; step < form.steps; step++) {
    for (unsigned position = 0; position < 32; position += bits) {
      _Alignas(32) float a_values[PTX_LANES], b_values[PTX_LANES];
      widen_row(b_values, ptx_row(warp, b[step]), form.b_type, position, form.flags);
      for (size_t half = 0; half < halves; half++) {
        widen_row(a_values, ptx_row(warp, a[step * halves + half]), form.a_type, position,
                  form.flags);
        accumulate(sums[half], a_values, b_values);
      }
    }
  }

  bool is_integer =
      ptx_is_in(form.a_type, PTX_BYTE_TYPES | PTX_SET(S4) | PTX_SET(U4) | PTX_SET(B1));
  _Alignas(32) uint32_t results[4][PTX_LANES]; /* D may share registers with C in any order. */
  for (size_t i = 0; i < 2 * halves; i++) {
    _Alignas(32) float products[PTX_LANES];
    for (int g = 0; g < GROUPS; g++)
      memcpy(products + g * GROUP_SIZE, (float *)&sums[i / 2][g] + i % 2 * GROUP_SIZE,
             GROUP_SIZE * sizeof(float));
    const uint32_t *addends = ptx_row(warp, c[i]);
    if (is_integer) {
      PTX_EACH_LANE(lane) results[i][lane] = add_integer(products[lane], addends[lane], form);
    } else {
      PTX_EACH_LANE(lane) ptx_put_f32(results[i], lane, products[lane] + ptx_float(addends[lane]));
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
  ptx_mma_form form = form_of(instruction);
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
  unsigned flags = form_of(instruction).flags;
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
