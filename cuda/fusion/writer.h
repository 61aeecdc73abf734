/* Writes the PTX of fused kernels. */
#ifndef XLAGPU_CUDA_FUSION_WRITER_H
#define XLAGPU_CUDA_FUSION_WRITER_H

#include "cuda/fusion/parts.h"

typedef struct xlagpu_writer {
  FILE *out;
  uint32_t seed_slot;
  uint32_t table_count, conditional_count;
  /* Of the kernel that is being written. Parameter i is the address of slots[i], which is in the
   * register %slotN for slot N. A loop at depth N counts its trips in %tripsN. */
  uint32_t threads, loop_depth;
  uint32_t slot_count;
  const uint32_t *slots;
} xlagpu_writer;

/* The size of the one block that runs a schedule. */
uint32_t xlagpu_fused_thread_count(const xlagpu_totals *totals);

void xlagpu_write_kernel(xlagpu_writer *writer, const char *name, const xlagpu_schedule *schedule);

/* What the steps before it have left of a phase. */
typedef struct xlagpu_placement {
  uint32_t thread, shared_offset, barrier;
} xlagpu_placement;

/* A launch, copy, fill or seed. Its tables and functions come ahead of the kernel: the two calls
 * number offset tables from table_count on, so they must see the parts in the same order. */
void xlagpu_write_needs(xlagpu_writer *writer, const xlagpu_part *part);
void xlagpu_write_step(xlagpu_writer *writer, const xlagpu_part *part, xlagpu_placement *next);

#endif
