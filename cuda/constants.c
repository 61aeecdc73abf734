#include "cuda/constants.h"

#include "base/error.h"
#include "cuda/program.h"
#include "runtime/transfer.h"

/* The executable's constants, then the graph plan's tables. NULL past the last. */
static const xlagpu_constant *constant_at(const xlagpu_program *program, size_t index) {
  const xlagpu_executable *executable = program->executable;
  const xlagpu_cuda_program *cuda = program->backend;
  if (index < executable->constant_count) return &executable->constants[index];
  index -= executable->constant_count;
  return index < cuda->graph_plan.table_count ? &cuda->graph_plan.tables[index] : NULL;
}

static xlagpu_error *find_global(const xlagpu_program *program, const xlagpu_constant *constant,
                                 uint64_t *out_address) {
  const xlagpu_cuda_program *cuda = program->backend;
  CUdeviceptr address = 0;
  size_t size = 0;
  XLAGPU_RETURN_IF_ERROR(XLAGPU_CUDA(xlagpu_cuda_driver_of(program->device), cuModuleGetGlobal_v2,
                                     &address, &size, cuda->modules[constant->module],
                                     constant->symbol));
  *out_address = address;
  if (size >= constant->size) return NULL;
  return xlagpu_error_create(XLAGPU_INVALID_ARGUMENT, "it has %zu bytes, but its global has %zu",
                             constant->size, size);
}

static xlagpu_error *place_constants(xlagpu_program *program, xlagpu_segment *out_segments) {
  uint64_t next = ((const xlagpu_cuda_program *)program->backend)->constants;
  const xlagpu_constant *constant;
  for (size_t i = 0; (constant = constant_at(program, i)); i++) {
    uint64_t address = next;
    if (constant->module == XLAGPU_NO_INDEX) {
      next += xlagpu_cuda_padded_size(constant->size);
    } else {
      xlagpu_error *error = find_global(program, constant, &address);
      if (error) return xlagpu_error_wrap(error, "constant %s", constant->symbol);
    }
    if (constant->allocation != XLAGPU_NO_INDEX)
      program->slots[constant->allocation].address = address;
    out_segments[i] =
        (xlagpu_segment){address, (void *)constant->data, constant->data ? constant->size : 0};
  }
  return NULL;
}

xlagpu_error *xlagpu_cuda_upload_constants(xlagpu_program *program) {
  const xlagpu_device *device = program->device;
  xlagpu_cuda_program *cuda = program->backend;
  const xlagpu_constant *constant;
  size_t count = 0, block_size = 0;
  for (; (constant = constant_at(program, count)); count++) {
    if (constant->module == XLAGPU_NO_INDEX) block_size += xlagpu_cuda_padded_size(constant->size);
  }
  if (!count) return NULL;
  if (block_size)
    XLAGPU_RETURN_IF_ERROR(device->ops->allocate(device, block_size, &cuda->constants));
  xlagpu_segment *segments = XLAGPU_ARENA_NEW(&program->arena, xlagpu_segment, count);
  if (!segments) return xlagpu_error_out_of_memory();
  XLAGPU_RETURN_IF_ERROR(place_constants(program, segments));
  void *stream = NULL;
  XLAGPU_RETURN_IF_ERROR(device->ops->create_stream(device, &stream));
  xlagpu_error *error = xlagpu_transfer_once(device, segments, count, true, stream);
  device->ops->destroy_stream(device, stream);
  return error;
}
