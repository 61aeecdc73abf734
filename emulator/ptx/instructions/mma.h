/* What the decoder of mma.sync and its arithmetic agree on. */
#ifndef EMULATOR_PTX_INSTRUCTIONS_MMA_H
#define EMULATOR_PTX_INSTRUCTIONS_MMA_H

#include "emulator/ptx/code.h"

/* The instruction's `option`. Its list holds the registers of D, C, A and B, in that order, with
 * half-precision accumulators already taken apart into singles. */
typedef struct ptx_mma_form {
  uint8_t a_type, b_type;
  uint8_t steps; /* The registers of B. Each covers an equal part of K. */
  uint8_t flags;
} ptx_mma_form;

enum {
  PTX_MMA_TALL = 1, /* M is 16, not 8. */
  PTX_MMA_SATURATES = 2,
  PTX_MMA_XOR = 4,
  PTX_MMA_PADDED = 8, /* Each element takes a byte, however few bits it has. */
  PTX_MMA_A_BY_COLUMNS = 16,
  PTX_MMA_B_BY_ROWS = 32,
  PTX_MMA_HALF_C = 64,
  PTX_MMA_HALF_D = 128,
};

/* With block scaling the list ends with three operands each for the scales of A and of B, and the
 * instruction's `offset` is the number of scales along K, plus this for ue4m3 in place of ue8m0. */
enum { PTX_MMA_FINE_SCALES = 8 };

/* The general case, for each version of the host. */
extern ptx_effect *const ptx_multiply_fragments[2];
ptx_effect ptx_multiply_doubles;
/* m8n8k4 on f16: four products, each by eight lanes. */
ptx_effect ptx_multiply_quads;

#endif
