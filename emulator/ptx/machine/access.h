/* Turns the addresses of a warp into host memory, checking every one. */
#ifndef EMULATOR_PTX_MACHINE_ACCESS_H
#define EMULATOR_PTX_MACHINE_ACCESS_H

#include "emulator/ptx/machine/machine.h"

typedef struct ptx_access {
  /* What is asked. The alignment is a power of two, and no less than the size. */
  ptx_mask remaining;
  uint32_t size, alignment;
  bool is_store;

  /* The answer for `lanes`: the first of those that remained, and all in the same allocation. */
  ptx_mask lanes;
  ptx_space space;
  bool is_contiguous; /* All 32 lanes, each right after the one before. */
  uint8_t *bytes, *written;
  _Alignas(32) uint32_t offsets[PTX_LANES];
} ptx_access;

PTX_INLINE void ptx_access_start(ptx_access *access, ptx_mask lanes, uint32_t size, bool is_store) {
  access->remaining = lanes;
  access->size = access->alignment = size;
  access->is_store = is_store;
}

extern void (*const ptx_locate[2])(ptx_warp *warp, const ptx_instruction *instruction,
                                   ptx_access *access);

/* Answers for some of the remaining lanes, or returns false if there are none. The address is the
 * instruction's `a` plus its `offset`, in its `space`. */
PTX_INLINE bool ptx_access_next(ptx_warp *warp, const ptx_instruction *instruction,
                                ptx_access *access) {
  if (!access->remaining) return false;
  ptx_locate[warp->block->host_version](warp, instruction, access);
  return true;
}

/* Faults if a byte of the answer was never written. */
void ptx_access_check_written(const ptx_warp *warp, const ptx_instruction *instruction,
                              const ptx_access *access);

#endif
