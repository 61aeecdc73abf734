/* Shares the blocks of a grid among the host's cores. */
#include <fenv.h>
#include <stdatomic.h>

#include "emulator/ptx/machine/team.h"

/* Waking other cores costs about as much as running this many instructions of a warp. */
enum { PARALLEL_WORK = 10000, ASSUMED_LOOP_TRIPS = 16 };

typedef struct grid {
  const ptx_kernel *kernel;
  const ptx_launch *launch;
  const ptx_device *device;
  uint64_t team_count, batch_size;
  atomic_uint_fast64_t next_team;
  /* The fault of the lowest team wins, so every run reports the same one. */
  uint64_t failed_team;
  ptx_status status;
  ptx_report *report;
} grid;

static void run_batches(grid *work, ptx_team *team) {
  for (uint64_t first;
       (first = atomic_fetch_add(&work->next_team, work->batch_size)) < work->team_count;) {
    for (uint64_t i = first; i < first + work->batch_size && i < work->team_count; i++)
      ptx_team_run(team, i);
  }
}

static void try_run_batches(grid *work, ptx_team *team) {
  if (setjmp(team->failure) == 0) run_batches(work, team);
}

static void record_fault(grid *work, const ptx_team *team) {
  atomic_store(&work->next_team, work->team_count);
#pragma omp critical(ptx_fault)
  if (!work->status || team->number < work->failed_team) {
    work->failed_team = team->number;
    work->status = team->status;
    *work->report = team->report;
  }
}

/* What each host thread does. */
static void join_in(grid *work) {
  ptx_team team = {0};
  if (ptx_team_create(&team, work->kernel, work->launch, work->device)) {
    fenv_t caller_environment;
    fegetenv(&caller_environment);
    fesetenv(FE_DFL_ENV);
    try_run_batches(work, &team);
    fesetenv(&caller_environment);
  } else {
    team.status = PTX_OUT_OF_MEMORY;
    team.report = (ptx_report){"out of memory for the registers of a block"};
  }
  if (team.status) record_fault(work, &team);
  ptx_team_destroy(&team);
}

ptx_status ptx_kernel_run(const ptx_kernel *kernel, const ptx_launch *launch,
                          const ptx_device *device, ptx_report *out_report) {
  const ptx_function *function = kernel->function;
  uint64_t team_size = ptx_volume(ptx_team_shape(kernel, launch));
  uint64_t team_work = team_size * ptx_warp_count(launch) * function->length *
                       (function->traits & PTX_LOOPS ? ASSUMED_LOOP_TRIPS : 1);
  grid work = {.kernel = kernel,
               .launch = launch,
               .device = device,
               .team_count = ptx_volume(launch->grid) / team_size,
               .batch_size = PARALLEL_WORK / 2 / team_work + 1,
               .report = out_report};
  if (function->traits & PTX_ORDERS_BLOCKS || work.team_count < 2 * work.batch_size) {
    join_in(&work);
  } else {
#pragma omp parallel default(none) shared(work)
    join_in(&work);
  }
  return work.status;
}
