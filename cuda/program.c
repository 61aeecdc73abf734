#include "cuda/program.h"

#include "base/error.h"
#include "cuda/constants.h"
#include "cuda/control_kernels.h"
#include "cuda/kernels.h"

xlagpu_error *xlagpu_cuda_program_prepare(xlagpu_program *program,
                                          const xlagpu_program_options *options) {
  const xlagpu_executable *executable = program->executable;
  xlagpu_arena *arena = &program->arena;
  xlagpu_cuda_program *cuda = XLAGPU_ARENA_NEW(arena, xlagpu_cuda_program, 1);
  if (!cuda) return xlagpu_error_out_of_memory();
  cuda->modules = XLAGPU_ARENA_NEW(arena, CUmodule, executable->module_count + 1);
  cuda->functions =
      XLAGPU_ARENA_NEW(arena, CUfunction, executable->kernel_count + XLAGPU_CONTROL_KERNEL_COUNT);
  if (!cuda->modules || !cuda->functions) return xlagpu_error_out_of_memory();
  program->backend = cuda;
  program->uses_graphs =
      !options->no_graphs && program->device->info.driver_version >= XLAGPU_CUDA_GRAPH_VERSION;

  XLAGPU_RETURN_IF_ERROR(xlagpu_plan_create(program, &cuda->plan));
  if (program->uses_graphs) {
    XLAGPU_RETURN_IF_ERROR(xlagpu_graph_plan_create(program, cuda->plan.steps, &cuda->graph_plan));
  }
  XLAGPU_RETURN_IF_ERROR(xlagpu_cuda_load_kernels(program));
  return xlagpu_cuda_upload_constants(program);
}

void xlagpu_cuda_program_release(xlagpu_program *program) {
  const xlagpu_cuda_program *cuda = program->backend;
  const xlagpu_device *device = program->device;
  if (cuda->constants) device->ops->free(device, cuda->constants);
  for (uint32_t i = 0; i <= program->executable->module_count; i++) {
    if (cuda->modules[i]) xlagpu_cuda_driver_of(device)->cuModuleUnload(cuda->modules[i]);
  }
}
