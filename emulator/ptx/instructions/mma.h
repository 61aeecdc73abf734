/* What the decoders of mma.sync and wgmma agree on with their arithmetic. */
#ifndef EMULATOR_PTX_INSTRUCTIONS_MMA_H
#define EMULATOR_PTX_INSTRUCTIONS_MMA_H

#include "emulator/ptx/types.h"

#define PTX_EIGHT_BIT_FLOATS (PTX_SET(E4M3) | PTX_SET(E5M2))
#define PTX_FLOAT_SUMS (PTX_SET(F16) | PTX_SET(F32))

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

enum { PTX_WARPGROUP_SIZE = 4, PTX_WGMMA_STEPS = 2 };

/* wgmma.mma_async, for the warpgroup that starts at `warps`. The list holds the registers of D, and
 * then those of A unless `a` is its descriptor. `b` is the descriptor of B and `c` is scale-d.
 * `offset` is 1 if the product is negated. */
extern void (*const ptx_multiply_in_warpgroup[2])(ptx_warp *warps,
                                                  const ptx_instruction *instruction);
/* Lands the results of all but the `kept` newest groups. */
void ptx_land_products(ptx_warp *warp, uint32_t kept);

#endif
