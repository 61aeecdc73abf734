/* The arithmetic that mma.sync and wgmma share.
 *
 * In every shape lane 4g + t holds elements of row g (and g + 8) of A, C and D, and of column g of
 * B. Which k an element has does not matter: it is the same for A and B at the same step, lane t
 * and place in the register. The lane's columns of C and D are 2t and 2t + 1. */
#ifndef EMULATOR_PTX_INSTRUCTIONS_FRAGMENTS_H
#define EMULATOR_PTX_INSTRUCTIONS_FRAGMENTS_H

#include "emulator/ptx/instructions/mma.h"
#include "emulator/ptx/shuffle.h"
#include "emulator/ptx/types.h"

enum { GROUPS = 8, GROUP_SIZE = 4, MOST_ELEMENTS = 64 };

/* One row of the product: its even columns, then its odd ones. */
typedef float ptx_columns __attribute__((vector_size(GROUPS * sizeof(float))));

PTX_INLINE ptx_mma_form ptx_mma_form_of(const ptx_instruction *instruction) {
  ptx_mma_form form;
  memcpy(&form, &instruction->option, sizeof form);
  return form;
}

/* The element at bit `position` of each lane's word. Single precision holds all types but f64
 * exactly, and the sums of integer products too. */
PTX_INLINE void ptx_widen_row(float *values, const uint32_t *row, ptx_type type, unsigned position,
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

/* A fragment: for each element that a lane holds, the values of all lanes. */
typedef union ptx_fragment {
  float values[MOST_ELEMENTS][PTX_LANES];
  ptx_columns rows[MOST_ELEMENTS]
                  [GROUP_SIZE]; /* Of B, whose lanes are reordered to t, then column. */
} ptx_fragment;

/* Appends the elements of one register to the `count` that are there, and returns the new count. */
PTX_INLINE size_t ptx_widen_step(const uint32_t *row, ptx_mma_form form, bool is_b,
                                 ptx_fragment *widened, size_t count) {
  ptx_type type = is_b ? form.b_type : form.a_type;
  unsigned bits = form.flags & PTX_MMA_PADDED ? 8 : ptx_bits(type);
  _Alignas(32) uint32_t reordered[PTX_LANES];
  if (is_b) ptx_transpose_halves((ptx_octet *)reordered, (const ptx_octet *)row);
  for (unsigned position = 0; position < 32; position += bits)
    ptx_widen_row(widened->values[count++], is_b ? reordered : row, type, position, form.flags);
  return count;
}

/* Eight rows of the product, as two rows of lanes: the even columns and the odd ones. */
PTX_INLINE void ptx_multiply_rows(const ptx_fragment *a, const ptx_fragment *b, size_t count,
                                  float products[2][PTX_LANES]) {
  ptx_columns s0 = {0}, s1 = {0}, s2 = {0}, s3 = {0}, s4 = {0}, s5 = {0}, s6 = {0}, s7 = {0};
  for (size_t i = 0; i < count; i++) {
    for (int t = 0; t < GROUP_SIZE; t++) {
      const float *factors = &a->values[i][t];
      ptx_columns row = b->rows[i][t];
      s0 += factors[0] * row, s1 += factors[4] * row, s2 += factors[8] * row;
      s3 += factors[12] * row, s4 += factors[16] * row, s5 += factors[20] * row;
      s6 += factors[24] * row, s7 += factors[28] * row;
    }
  }
  const ptx_octet sums[] = {(ptx_octet)s0, (ptx_octet)s1, (ptx_octet)s2, (ptx_octet)s3,
                            (ptx_octet)s4, (ptx_octet)s5, (ptx_octet)s6, (ptx_octet)s7};
  for (int g = 0; g < GROUPS; g += 2) {
    *(ptx_octet *)&products[0][g * GROUP_SIZE] =
        PTX_SHUFFLE(sums[g], sums[g + 1], 0, 1, 2, 3, 8, 9, 10, 11);
    *(ptx_octet *)&products[1][g * GROUP_SIZE] =
        PTX_SHUFFLE(sums[g], sums[g + 1], 4, 5, 6, 7, 12, 13, 14, 15);
  }
}

PTX_INLINE uint32_t ptx_add_integer_sum(float sum, uint32_t c, ptx_mma_form form) {
  int32_t whole = (int32_t)sum;
  if (form.flags & PTX_MMA_XOR) whole = (form.steps * GROUP_SIZE * 32 - whole) / 2;
  int64_t total = (int64_t)whole + (int32_t)c;
  if (!(form.flags & PTX_MMA_SATURATES)) return total;
  return total > INT32_MAX ? INT32_MAX : total < INT32_MIN ? INT32_MIN : total;
}

#endif
