#include "cuda/fusion/opcodes.h"

/* All of this is in PTX 8.4 and on sm_90, which the generated module declares at most. */
#define INTEGERS "b8 b16 b32 b64 u8 u16 u32 u64 s8 s16 s32 s64 "
#define FLOATS "f16 f16x2 bf16 bf16x2 f32 f64 "
#define ROUNDINGS "rn rz rm rp "
#define ARITHMETIC INTEGERS FLOATS ROUNDINGS "pred ftz sat relu approx full lo hi wide cc "
#define MEMORY INTEGERS "f32 f64 v2 v4 global shared shared::cta local const param param::func "
#define ORDERS "relaxed acquire release acq_rel cta gpu sys "
#define CACHING "volatile weak ca cg cs L1::evict_first L1::evict_last L1::evict_normal "
#define MATRICES "sync aligned m8n8 x1 x2 x4 trans shared shared::cta b16 "

static const struct family {
  const char *mnemonics, *modifiers;
  xlagpu_operation operation;
  unsigned uses;
} families[] = {
    {"mov", ARITHMETIC, XLAGPU_OP_MOVE, 0},
    {"cvt", ARITHMETIC "rna rni rzi rmi rpi satfinite tf32 e4m3x2 e5m2x2", XLAGPU_OP_MOVE, 0},
    {"cvta", "to global shared shared::cta local const u64", XLAGPU_OP_PURE, 0},
    {"add", ARITHMETIC, XLAGPU_OP_ADD, 0},
    {"and", ARITHMETIC, XLAGPU_OP_AND, 0},
    {"shr", INTEGERS, XLAGPU_OP_SHIFT_RIGHT, 0},
    {"min max", ARITHMETIC "NaN", XLAGPU_OP_EXTREMUM, 0},
    {"setp set", ARITHMETIC "eq ne lt le gt ge ls hs equ neu ltu leu gtu geu num nan and or xor",
     XLAGPU_OP_COMPARE, 0},
    {"sub mul mad mul24 mad24 fma div rem abs neg or xor not cnot shl selp slct copysign sad rcp "
     "sqrt rsqrt sin cos lg2 ex2 tanh popc clz brev bfe bfi lop3 prmt dp4a dp2a",
     ARITHMETIC, XLAGPU_OP_PURE, 0},
    {"shf bfind testp", ARITHMETIC "l r wrap clamp shiftamt finite infinite number notanumber",
     XLAGPU_OP_PURE, 0},
    {"addc subc madc", INTEGERS "cc lo hi", XLAGPU_OP_PRIVATE, 0},
    {"ld", MEMORY ORDERS CACHING "nc param::entry L2::64B L2::128B L2::256B", XLAGPU_OP_LOAD, 0},
    {"st", MEMORY ORDERS CACHING, XLAGPU_OP_STORE, 0},
    {"atom red",
     ORDERS INTEGERS FLOATS
     "global shared shared::cta noftz add min max and or xor inc dec cas exch",
     XLAGPU_OP_ATOMIC, 0},
    {"shfl", "sync up down bfly idx b32", XLAGPU_OP_WARP_WIDE, XLAGPU_USES_WARP},
    {"vote redux", "sync all any uni ballot add min max and or xor pred b32 u32 s32",
     XLAGPU_OP_WARP_WIDE, XLAGPU_USES_WARP},
    {"ldmatrix stmatrix movmatrix", MATRICES, XLAGPU_OP_WARP_WIDE, XLAGPU_USES_WARP},
    {"mma",
     "sync aligned m8n8k4 m16n8k4 m16n8k8 m16n8k16 m16n8k32 row col satfinite f16 bf16 tf32 f32 "
     "s8 u8 s32",
     XLAGPU_OP_WARP_WIDE, XLAGPU_USES_WARP},
    {"bar barrier", "cta sync aligned warp", XLAGPU_OP_BARRIER, XLAGPU_USES_BARRIER},
    {"bra", "uni", XLAGPU_OP_BRANCH, 0},
    {"call", "uni", XLAGPU_OP_CALL, 0},
    {"ret", "uni", XLAGPU_OP_RETURN, 0},
    /* Steps are fully ordered, which is more than these ask for. */
    {"griddepcontrol", "wait launch_dependents", XLAGPU_OP_DROPPED, 0},
};

static size_t count_listed(xlagpu_span modifiers, const char *list) {
  size_t count = 0;
  for (xlagpu_span word; xlagpu_span_take_until(&modifiers, '.', &word);) {
    count += xlagpu_is_among(word, list);
  }
  return count;
}

static bool is_safe(xlagpu_span mnemonic, xlagpu_span modifiers, const struct family *family) {
  for (xlagpu_span word, rest = modifiers; xlagpu_span_take_until(&rest, '.', &word);) {
    if (!xlagpu_is_among(word, family->modifiers)) return false;
  }
  if (family->uses) return count_listed(modifiers, "sync");
  /* Accesses of 256 bits and sums of mixed precision need sm_100. */
  if (count_listed(modifiers, "v4 b64 u64 s64 f64") > 1 && count_listed(modifiers, "v4")) {
    return false;
  }
  if (!xlagpu_is_among(mnemonic, "add sub mul mad fma")) return true;
  /* With no rounding mode, the compiler may contract differently in another kernel. */
  size_t float_types = count_listed(modifiers, FLOATS);
  return !float_types || (float_types == 1 && count_listed(modifiers, ROUNDINGS));
}

static xlagpu_opcode refine(xlagpu_opcode opcode, xlagpu_span modifiers) {
  switch (opcode.operation) {
    case XLAGPU_OP_MOVE: /* A narrow type would cut a thread's index short. */
      if (count_listed(modifiers, FLOATS "b8 u8 s8")) opcode.operation = XLAGPU_OP_PURE;
      break;
    case XLAGPU_OP_COMPARE:
      if (count_listed(modifiers, "lt ge")) opcode.operation = XLAGPU_OP_COMPARE_BELOW;
      if (count_listed(modifiers, "gt le")) opcode.operation = XLAGPU_OP_COMPARE_ABOVE;
      break;
    case XLAGPU_OP_LOAD:
      if (count_listed(modifiers, "param param::entry param::func")) {
        opcode.operation = XLAGPU_OP_LOAD_PARAMETER;
      } else if (!count_listed(modifiers, "global shared shared::cta const") ||
                 count_listed(modifiers, ORDERS "volatile")) {
        opcode.operation = XLAGPU_OP_PRIVATE;
      }
      break;
    case XLAGPU_OP_ATOMIC:
      if (count_listed(modifiers, FLOATS "inc dec cas exch")) {
        opcode.uses |= XLAGPU_USES_ORDERED_ATOMICS;
      }
      break;
    case XLAGPU_OP_WARP_WIDE:
      if (count_listed(modifiers, "idx")) opcode.operation = XLAGPU_OP_BROADCAST;
      break;
    case XLAGPU_OP_BARRIER:
      if (count_listed(modifiers, "warp")) {
        opcode = (xlagpu_opcode){XLAGPU_OP_STORE, XLAGPU_USES_WARP}; /* It sets no register. */
      }
      break;
    default: break;
  }
  return opcode;
}

xlagpu_opcode xlagpu_opcode_classify(xlagpu_span text) {
  if (XLAGPU_SPAN_IS(text, "barrier.cluster.arrive.aligned")) {
    return (xlagpu_opcode){XLAGPU_OP_CLUSTER_ARRIVAL, XLAGPU_USES_BARRIER | XLAGPU_USES_CLUSTER};
  }
  xlagpu_span mnemonic = {0}, modifiers = text;
  xlagpu_span_take_until(&modifiers, '.', &mnemonic);
  for (size_t i = 0; i < sizeof families / sizeof *families; i++) {
    const struct family *family = &families[i];
    if (!xlagpu_is_among(mnemonic, family->mnemonics)) continue;
    if (!is_safe(mnemonic, modifiers, family)) break;
    xlagpu_opcode opcode = {family->operation, family->uses};
    if (!xlagpu_is_among(mnemonic, "mov ld st selp")) {
      if (count_listed(modifiers, FLOATS)) opcode.uses |= XLAGPU_USES_FLOATS;
      if (count_listed(modifiers, "f64")) opcode.uses |= XLAGPU_USES_DOUBLES;
    }
    return refine(opcode, modifiers);
  }
  return (xlagpu_opcode){XLAGPU_OP_REFUSED, 0};
}
