#include "cuda/fused_plan.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "cuda/module.h"
#include "cuda/program.h"

enum {
  RUNS_BEFORE_COMPILING = 8,
  /* Rough times in microseconds; docs/fusion.md says where they come from. */
  LAUNCH_TIME = 2,
  COMPILER_START_TIME = 20000,
  INSTRUCTION_TIME = 60,
};

xlagpu_error *xlagpu_fused_plan_create(xlagpu_program *program, xlagpu_sequence steps,
                                       uint32_t first_kernel, xlagpu_fused_plan *out_fused) {
  out_fused->program = program;
  out_fused->first_kernel = first_kernel;
  XLAGPU_RETURN_IF_ERROR(xlagpu_fuse(program, steps, first_kernel, &out_fused->fusion));
  if (!out_fused->fusion.ptx) return NULL;
  return xlagpu_graph_plan_create(program, out_fused->fusion.steps, &out_fused->graph_plan);
}

static xlagpu_error *compile(xlagpu_fused_plan *fused) {
  const xlagpu_cuda_driver *driver = xlagpu_cuda_driver_of(fused->program->device);
  const xlagpu_cuda_program *cuda = fused->program->backend;
  XLAGPU_RETURN_IF_ERROR(xlagpu_cuda_load_ptx(driver, fused->fusion.ptx, &fused->module));
  for (uint32_t i = 0; i < fused->fusion.kernel_count; i++) {
    XLAGPU_RETURN_IF_ERROR(XLAGPU_CUDA(driver, cuModuleGetFunction,
                                       &cuda->functions[fused->first_kernel + i], fused->module,
                                       fused->fusion.kernel_names[i]));
  }
  atomic_store(&fused->is_ready, true);
  return NULL;
}

/* Unless asked for, fusion may fail quietly: a driver can be too old for XLA's PTX and still run
 * its cubins, and the unfused graph gives the same results. */
xlagpu_error *xlagpu_fused_compile_if_due(xlagpu_fused_plan *fused, xlagpu_fusion_time when) {
  if (!fused->fusion.ptx) return NULL;
  uint64_t compile_time = COMPILER_START_TIME + INSTRUCTION_TIME * fused->fusion.instruction_count;
  bool is_demanded = when == XLAGPU_FUSE_AT_CREATION;
  if (!is_demanded && fused->fusion.saved_launches < compile_time / LAUNCH_TIME) return NULL;
  atomic_store(&fused->run_count, RUNS_BEFORE_COMPILING);
  xlagpu_error *error = compile(fused);
  if (error && is_demanded) return xlagpu_error_wrap(error, "compiling fused kernels");
  xlagpu_error_destroy(error);
  return NULL;
}

/* A process that exits with its programs alive must not tear the driver down under the compiler. */
static struct {
  pthread_once_t once;
  pthread_mutex_t lock; /* Held while compiling in the background. */
  pid_t process;
  bool is_exiting;
} background = {.once = PTHREAD_ONCE_INIT, .lock = PTHREAD_MUTEX_INITIALIZER};

static void wait_for_compiler(void) {
  if (getpid() != background.process) return; /* A forked child has the lock but not the thread. */
  pthread_mutex_lock(&background.lock);
  background.is_exiting = true;
  pthread_mutex_unlock(&background.lock);
}

static void guard_exit(void) {
  background.process = getpid();
  background.is_exiting = atexit(wait_for_compiler) != 0;
}

static void *compile_in_background(void *argument) {
  xlagpu_fused_plan *fused = argument;
  const xlagpu_device *device = fused->program->device;
  pthread_mutex_lock(&background.lock);
  if (!background.is_exiting && xlagpu_device_enter_quietly(device)) {
    xlagpu_error_destroy(compile(fused));
    device->ops->leave(device);
  }
  pthread_mutex_unlock(&background.lock);
  return NULL;
}

void xlagpu_fused_note_run(xlagpu_fused_plan *fused) {
  if (atomic_load(&fused->run_count) >= RUNS_BEFORE_COMPILING) return;
  if (atomic_fetch_add(&fused->run_count, 1) != RUNS_BEFORE_COMPILING - 1) return;
  pthread_once(&background.once, guard_exit);
  fused->has_thread = !pthread_create(&fused->thread, NULL, compile_in_background, fused);
}

void xlagpu_fused_plan_release(xlagpu_fused_plan *fused) {
  if (fused->has_thread) pthread_join(fused->thread, NULL);
  if (fused->module) xlagpu_cuda_driver_of(fused->program->device)->cuModuleUnload(fused->module);
}
