/* Puts each step in the earliest phase that its dependencies and one multiprocessor allow. */
#ifndef XLAGPU_CUDA_FUSION_SCHEDULE_H
#define XLAGPU_CUDA_FUSION_SCHEDULE_H

#include "cuda/fusion/parts.h"
#include "cuda/steps.h"

#define XLAGPU_NO_TOTALS \
  { .outermost_counter = XLAGPU_NO_INDEX }

enum {
  XLAGPU_KERNEL_INSTRUCTION_LIMIT = 8192,
  /* A multiprocessor issues four instructions a cycle, so this much work takes about two
   * microseconds: the price of a launch. A phase may hold that much beside its longest block. */
  XLAGPU_SPARE_WORK = 16384,
};

/* Zeroed but for `sources` and XLAGPU_NO_TOTALS to start. */
typedef struct xlagpu_scheduler {
  xlagpu_sources *sources;
  xlagpu_schedule schedule;
  xlagpu_arena scratch;
  xlagpu_dependency_finder finder;
  uint32_t first_open_phase;
  uint32_t *phase_of_node;
} xlagpu_scheduler;

/* Adds a fusable part. If its phase is full, `may_wait` puts it in a later one. After a false
 * return the schedule is as it was, and takes no more. */
bool xlagpu_scheduler_add(xlagpu_scheduler *scheduler, xlagpu_part *part, bool may_wait);

/* Schedules all of a child's parts, if they are fusable and fit in one kernel. */
bool xlagpu_schedule_whole(xlagpu_sources *sources, xlagpu_child *child);

bool xlagpu_phase_has_room(const xlagpu_phase *phase, const xlagpu_part *part);

void xlagpu_totals_add(xlagpu_totals *totals, const xlagpu_totals *more);

#endif
