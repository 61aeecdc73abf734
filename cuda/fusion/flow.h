/* What a kernel's control flow shows: which threads run together, and for how long. */
#ifndef XLAGPU_CUDA_FUSION_FLOW_H
#define XLAGPU_CUDA_FUSION_FLOW_H

#include "cuda/fusion/opcodes.h"

/* Registers are numbered from XLAGPU_FIRST_REGISTER on. */
enum {
  XLAGPU_SAME_FOR_ALL, /* Stands for constants, parameters and a missing guard too. */
  XLAGPU_BLOCK_INDEX,
  XLAGPU_THREAD_INDEX, /* A multiple of 32 that a warp shares, plus the lane. */
  XLAGPU_ANY_VALUE,
  XLAGPU_FIRST_REGISTER,
};

typedef struct xlagpu_instruction {
  xlagpu_opcode opcode;
  uint32_t guard;
  uint32_t target; /* Of a branch: the index of an instruction, or the count of them. */
  uint32_t first_operand;
  uint16_t result_count, source_count; /* Results come first. */
  bool has_constant;                   /* The third operand is a plain integer. */
  int32_t constant;
} xlagpu_instruction;

typedef struct xlagpu_flow {
  uint32_t instruction_count, register_count;
  const xlagpu_instruction *instructions;
  const uint32_t *operands;
} xlagpu_flow;

/* A thread that leaves a kernel counts as having arrived at every later barrier and shuffle. In a
 * fused kernel it lives on, and would be waited for. So this proves that each barrier is reached by
 * all of a block or none, and each warp-wide instruction by all of a warp or none.
 * For a cluster's barrier it is all of the grid or none.
 * `scratch` is register_count + XLAGPU_FLOW_ARRAYS * (instruction_count + 1) zeros. */
enum { XLAGPU_FLOW_ARRAYS = 6 };
bool xlagpu_flow_converges(const xlagpu_flow *flow, bool is_one_warp, uint32_t *scratch);

/* A guess at the issue slots that one warp takes. `scratch` is 2 * (instruction_count + 1) zeros.
 */
uint32_t xlagpu_flow_length(const xlagpu_flow *flow, uint32_t *scratch);

#endif
