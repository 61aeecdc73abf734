/* The PTX instructions that are known to mean the same inside a fused kernel. */
#ifndef XLAGPU_CUDA_FUSION_OPCODES_H
#define XLAGPU_CUDA_FUSION_OPCODES_H

#include "base/span.h"

typedef enum xlagpu_operation {
  XLAGPU_OP_REFUSED,
  XLAGPU_OP_PURE, /* Its result depends on its operands alone, as for the next eight. */
  XLAGPU_OP_MOVE,
  XLAGPU_OP_ADD,
  XLAGPU_OP_AND,
  XLAGPU_OP_SHIFT_RIGHT,
  XLAGPU_OP_EXTREMUM,
  XLAGPU_OP_COMPARE,
  XLAGPU_OP_COMPARE_BELOW, /* < or >= */
  XLAGPU_OP_COMPARE_ABOVE, /* > or <= */
  XLAGPU_OP_PRIVATE,       /* Its result depends on the thread's own state. */
  XLAGPU_OP_LOAD,
  XLAGPU_OP_LOAD_PARAMETER,
  XLAGPU_OP_STORE,
  XLAGPU_OP_ATOMIC,
  XLAGPU_OP_BROADCAST, /* shfl.idx */
  XLAGPU_OP_WARP_WIDE,
  XLAGPU_OP_BARRIER,
  XLAGPU_OP_CLUSTER_ARRIVAL,
  XLAGPU_OP_BRANCH,
  XLAGPU_OP_CALL,
  XLAGPU_OP_RETURN,
  XLAGPU_OP_DROPPED,
} xlagpu_operation;

/* What an instruction asks of the kernel around it. */
enum {
  XLAGPU_USES_FLOATS = 1,
  XLAGPU_USES_DOUBLES = 2,
  XLAGPU_USES_WARP = 4,
  XLAGPU_USES_BARRIER = 8,
  XLAGPU_USES_ORDERED_ATOMICS = 16, /* The order of the threads shows in the result. */
  XLAGPU_USES_CLUSTER = 32,
};

typedef struct xlagpu_opcode {
  xlagpu_operation operation;
  unsigned uses;
} xlagpu_opcode;

/* `text` is a mnemonic with its modifiers, such as `add.rn.f32`. */
xlagpu_opcode xlagpu_opcode_classify(xlagpu_span text);

#endif
