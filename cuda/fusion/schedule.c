#include "cuda/fusion/schedule.h"

#include <sys/param.h>

enum {

  PHASE_THREAD_LIMIT = 2048,
  BARRIER_LIMIT = 15,
  ADDRESS_LIMIT = 448, /* With the temporaries and the seed, that fits 4 KB of parameters. */
};

void xlagpu_totals_add(xlagpu_totals *totals, const xlagpu_totals *more) {
  totals->instructions += more->instructions;
  totals->addresses += more->addresses;
  totals->launches = xlagpu_capped_sum(totals->launches, more->launches);
  totals->outermost_counter = MIN(totals->outermost_counter, more->outermost_counter);
  totals->widest_block = MAX(totals->widest_block, more->widest_block);
  totals->widest_phase = MAX(totals->widest_phase, more->widest_phase);
  totals->shared_size = MAX(totals->shared_size, more->shared_size);
  totals->local_size = MAX(totals->local_size, more->local_size);
  totals->architecture = MAX(totals->architecture, more->architecture);
  totals->has_loop |= more->has_loop;
  totals->has_open_loop |= more->has_open_loop;
  totals->has_long_block |= more->has_long_block;
  totals->uses_floats |= more->uses_floats;
}

static xlagpu_phase with_part(xlagpu_phase phase, const xlagpu_part *part) {
  phase.threads += xlagpu_whole_warps(part->block_threads) * part->block_count;
  phase.shared_size += part->block_shared_size * part->block_count;
  phase.barrier_count += xlagpu_part_takes_barrier(part) * part->block_count;
  phase.barrier_count += part->code && part->code->uses & XLAGPU_USES_CLUSTER;
  phase.work += (uint64_t)part->block_work * part->block_count;
  phase.longest_block = MAX(phase.longest_block, part->block_work);
  return phase;
}

bool xlagpu_phase_has_room(const xlagpu_phase *phase, const xlagpu_part *part) {
  xlagpu_phase full = with_part(*phase, part);
  return full.threads <= PHASE_THREAD_LIMIT && full.shared_size <= XLAGPU_STATIC_SHARED_LIMIT &&
         full.barrier_count <= BARRIER_LIMIT && full.work - full.longest_block <= XLAGPU_SPARE_WORK;
}

/* XLAGPU_NO_INDEX if out of memory. */
static uint32_t earliest_phase(xlagpu_scheduler *scheduler, const xlagpu_thunk *step) {
  xlagpu_arena *scratch = scheduler->finder.arena = &scheduler->scratch;
  uint32_t count = xlagpu_step_access_count(step), earlier_count = 0;
  xlagpu_access *accesses = XLAGPU_ARENA_NEW(scratch, xlagpu_access, count);
  scheduler->phase_of_node = xlagpu_arena_grow(scratch, scheduler->phase_of_node,
                                               scheduler->finder.node_count, sizeof(uint32_t));
  if (!accesses || !scheduler->phase_of_node) return XLAGPU_NO_INDEX;
  for (uint32_t i = 0; i < count; i++) accesses[i] = xlagpu_step_access(step, i);
  const uint32_t *earlier = NULL;
  xlagpu_error *error =
      xlagpu_dependencies_add_node(&scheduler->finder, accesses, count, &earlier, &earlier_count);
  uint32_t phase = error ? XLAGPU_NO_INDEX : scheduler->first_open_phase;
  xlagpu_error_destroy(error);
  for (uint32_t i = 0; i < earlier_count; i++) {
    phase = MAX(phase, scheduler->phase_of_node[earlier[i]] + 1);
  }
  return phase;
}

/* XLAGPU_NO_INDEX if the part is better left to another multiprocessor. */
static uint32_t choose_phase(xlagpu_scheduler *scheduler, const xlagpu_part *part, bool may_wait) {
  const xlagpu_schedule *schedule = &scheduler->schedule;
  if (part->child_count) { /* Everything else comes before it or after it. */
    scheduler->first_open_phase = schedule->phase_count + 1;
    return schedule->phase_count;
  }
  uint32_t index = earliest_phase(scheduler, part->step);
  scheduler->sources->is_out_of_memory |= index == XLAGPU_NO_INDEX;
  if (index == XLAGPU_NO_INDEX) return index;
  for (; index < schedule->phase_count && !xlagpu_phase_has_room(&schedule->phases[index], part);
       index++) {
    if (!may_wait || part->totals.has_long_block) return XLAGPU_NO_INDEX;
  }
  return scheduler->phase_of_node[scheduler->finder.node_count - 1] = index;
}

bool xlagpu_scheduler_add(xlagpu_scheduler *scheduler, xlagpu_part *part, bool may_wait) {
  xlagpu_schedule *schedule = &scheduler->schedule;
  xlagpu_totals totals = schedule->totals;
  xlagpu_totals_add(&totals, &part->totals);
  if (totals.instructions > XLAGPU_KERNEL_INSTRUCTION_LIMIT || totals.addresses > ADDRESS_LIMIT) {
    return false;
  }
  uint32_t index = choose_phase(scheduler, part, may_wait);
  if (index == XLAGPU_NO_INDEX) return false;
  if (index == schedule->phase_count) {
    xlagpu_phase *phases =
        xlagpu_arena_grow(&scheduler->sources->arena, schedule->phases, index, sizeof *phases);
    if (!xlagpu_sources_check(scheduler->sources, phases)) return false;
    schedule->phases = phases;
    phases[schedule->phase_count++] = (xlagpu_phase){.first = part};
  } else {
    schedule->phases[index].last->next = part;
  }
  xlagpu_phase *phase = &schedule->phases[index];
  *phase = with_part(*phase, part);
  phase->last = part;
  part->next = NULL;
  totals.widest_phase = MAX(totals.widest_phase, phase->threads);
  totals.shared_size = MAX(totals.shared_size, phase->shared_size);
  schedule->totals = totals;
  return true;
}

bool xlagpu_schedule_whole(xlagpu_sources *sources, xlagpu_child *child) {
  xlagpu_scheduler scheduler = {sources, .schedule.totals = XLAGPU_NO_TOTALS};
  size_t count = 0;
  while (count < child->count && xlagpu_part_is_fusable(sources, &child->parts[count]) &&
         xlagpu_scheduler_add(&scheduler, &child->parts[count], true)) {
    count++;
  }
  child->schedule = scheduler.schedule;
  xlagpu_arena_release(&scheduler.scratch);
  return count == child->count;
}
