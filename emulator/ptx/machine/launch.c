/* Runs the blocks of a grid, and the warps of each block in turn. */
#include <fenv.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "emulator/ptx/machine/machine.h"

/* Waking other cores costs about as much as running this many instructions of a warp. */
enum { PARALLEL_WORK = 10000, ASSUMED_LOOP_TRIPS = 16, CACHE_LINE_SIZE = 64 };

typedef struct grid {
  const ptx_kernel *kernel;
  const ptx_launch *launch;
  const ptx_device *device;
  uint64_t block_count, batch_size;
  atomic_uint_fast64_t next_block;
  /* The fault of the lowest block wins, so every run reports the same one. */
  uint64_t failed_block;
  ptx_status status;
  ptx_report *report;
} grid;

void ptx_fault(const ptx_warp *warp, const ptx_instruction *instruction, ptx_mask lanes,
               ptx_status status, const char *format, ...) {
  ptx_block *block = warp->block;
  char problem[200], message[400];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(problem, sizeof problem, format, arguments);
  va_end(arguments);
  int lane = __builtin_ctz(lanes);
  snprintf(message, sizeof message, "%s, in kernel %.80s, block (%u,%u,%u), thread (%u,%u,%u)",
           problem, block->kernel->name, block->index[0], block->index[1], block->index[2],
           warp->thread_index[0][lane], warp->thread_index[1][lane], warp->thread_index[2][lane]);
  ptx_report_line(&block->report, message, block->kernel->function->module->text,
                  instruction->position);
  block->status = status;
  longjmp(block->failure, 1);
}

static size_t whole_lines(size_t size) { return (size + CACHE_LINE_SIZE - 1) & -CACHE_LINE_SIZE; }

static void number_threads(ptx_block *block) {
  const uint32_t *shape = block->launch->block;
  uint32_t index[3] = {0};
  for (uint32_t thread = 0; thread < block->thread_count; thread++) {
    for (int axis = 0; axis < 3; axis++)
      block->warps[thread / PTX_LANES].thread_index[axis][thread % PTX_LANES] = index[axis];
    for (int axis = 0; axis < 3 && ++index[axis] == shape[axis]; axis++) index[axis] = 0;
  }
}

/* One allocation holds the warps, their registers and local memory, and the shared memory. */
static void *allocate_block(ptx_block *block) {
  const ptx_function *function = block->kernel->function;
  size_t header_size = whole_lines(block->warp_count * sizeof(ptx_warp));
  size_t register_size = (size_t)function->row_count * PTX_ROW_SIZE;
  size_t warp_size = register_size + (size_t)block->local_size * PTX_LANES;
  void *memory = malloc(CACHE_LINE_SIZE + header_size + block->warp_count * warp_size +
                        whole_lines(block->shared_size));
  if (!memory) return NULL;
  block->warps = (ptx_warp *)whole_lines((uintptr_t)memory);
  uint8_t *next = (uint8_t *)block->warps + header_size;
  for (uint32_t i = 0; i < block->warp_count; i++, next += warp_size) {
    block->warps[i] = (ptx_warp){
        .banks = {(uintptr_t)function->module->constants, (uintptr_t)next - PTX_SLOT_REGISTER},
        .block = block,
        .index = i,
        .local = next + register_size};
  }
  block->shared = next;
  number_threads(block);
  return memory;
}

static void poison(void *memory, size_t size) {
  uint32_t *words = memory;
  for (size_t i = 0; i < whole_lines(size) / sizeof *words; i++) words[i] = PTX_POISON;
}

static void start_warp(ptx_warp *warp) {
  const ptx_block *block = warp->block;
  const ptx_function *function = block->kernel->function;
  uint32_t thread_count = block->thread_count - warp->index * PTX_LANES;
  warp->live = thread_count >= PTX_LANES ? PTX_ALL_LANES : (1u << thread_count) - 1;
  warp->copy_count = 0;
  warp->clock = 0;
  PTX_EACH_LANE(lane) warp->next[lane] = function->entry;
  poison(ptx_row(warp, ptx_word(PTX_SLOT_REGISTER, function->poisoned_row_start)),
         (size_t)(function->poisoned_row_end - function->poisoned_row_start) * PTX_ROW_SIZE);
  poison(warp->local, (size_t)block->local_size * PTX_LANES);
}

static void retire_warp(ptx_block *block) {
  block->live_warp_count--;
  for (int i = 0; i < PTX_BARRIER_COUNT; i++)
    if (block->barriers[i].arrived_warps) ptx_release_barrier(block, &block->barriers[i]);
}

static void run_block(ptx_block *block, uint64_t number) {
  for (int axis = 0; axis < 3; axis++) {
    block->index[axis] = number % block->launch->grid[axis];
    number /= block->launch->grid[axis];
  }
  memset(block->barriers, 0, sizeof block->barriers);
  poison(block->shared, block->shared_size);
  block->live_warp_count = block->warp_count;
  for (bool is_first_turn = true; block->live_warp_count; is_first_turn = false) {
    const ptx_warp *waiting = NULL;
    bool has_run = false;
    for (ptx_warp *warp = block->warps; warp < block->warps + block->warp_count; warp++) {
      if (is_first_turn) start_warp(warp);
      if (warp->barrier && !waiting) waiting = warp;
      if (!warp->live || warp->barrier) continue;
      ptx_run_warp[block->host_version](warp);
      has_run = true;
      if (!warp->live) retire_warp(block);
    }
    if (!has_run && waiting)
      ptx_fault(waiting, waiting->barrier, waiting->live, PTX_ILLEGAL_INSTRUCTION,
                "deadlock: too few threads reach the barrier");
  }
}

static void run_blocks(grid *work, ptx_block *block) {
  for (uint64_t first;
       (first = atomic_fetch_add(&work->next_block, work->batch_size)) < work->block_count;) {
    for (uint64_t i = first; i < first + work->batch_size && i < work->block_count; i++)
      run_block(block, i);
  }
}

static void try_run_blocks(grid *work, ptx_block *block) {
  if (setjmp(block->failure) == 0) run_blocks(work, block);
}

static void record_fault(grid *work, const ptx_block *block) {
  const uint32_t *shape = work->launch->grid, *index = block->index;
  uint64_t number = ((uint64_t)index[2] * shape[1] + index[1]) * shape[0] + index[0];
  atomic_store(&work->next_block, work->block_count);
#pragma omp critical(ptx_fault)
  if (!work->status || number < work->failed_block) {
    work->failed_block = number;
    work->status = block->status;
    *work->report = block->report;
  }
}

static uint32_t count_threads(const ptx_launch *launch) {
  return launch->block[0] * launch->block[1] * launch->block[2];
}

static uint32_t count_warps(const ptx_launch *launch) {
  return (count_threads(launch) + PTX_LANES - 1) / PTX_LANES;
}

/* What each host thread does. */
static void join_in(grid *work) {
  const ptx_function *function = work->kernel->function;
  size_t dynamic_size = work->launch->dynamic_shared_size;
  ptx_block block = {.kernel = work->kernel,
                     .launch = work->launch,
                     .device = work->device,
                     .code = function->module->code,
                     .host_version = ptx_host_version(),
                     .thread_count = count_threads(work->launch),
                     .warp_count = count_warps(work->launch),
                     .shared_size = dynamic_size ? function->dynamic_shared_offset + dynamic_size
                                                 : work->kernel->static_shared_size,
                     .local_size = function->local_size};
  void *memory = allocate_block(&block);
  if (memory) {
    fenv_t caller_environment;
    fegetenv(&caller_environment);
    fesetenv(FE_DFL_ENV);
    try_run_blocks(work, &block);
    fesetenv(&caller_environment);
    for (uint32_t i = 0; i < block.warp_count; i++) free(block.warps[i].copies);
    free(memory);
  } else {
    block.status = PTX_OUT_OF_MEMORY;
    block.report = (ptx_report){"out of memory for the registers of a block"};
  }
  if (block.status) record_fault(work, &block);
}

ptx_status ptx_kernel_run(const ptx_kernel *kernel, const ptx_launch *launch,
                          const ptx_device *device, ptx_report *out_report) {
  const ptx_function *function = kernel->function;
  uint64_t block_work = (uint64_t)function->length * count_warps(launch) *
                        (function->traits & PTX_LOOPS ? ASSUMED_LOOP_TRIPS : 1);
  grid work = {.kernel = kernel,
               .launch = launch,
               .device = device,
               .block_count = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2],
               .batch_size = PARALLEL_WORK / 2 / block_work + 1,
               .report = out_report};
  if (function->traits & PTX_ORDERS_BLOCKS || work.block_count < 2 * work.batch_size) {
    join_in(&work);
  } else {
#pragma omp parallel default(none) shared(work)
    join_in(&work);
  }
  return work.status;
}
