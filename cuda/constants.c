#include "cuda/constants.h"

#include "base/error.h"
#include "cuda/program.h"

typedef struct uploader {
  xlagpu_program *program;
  void *stream;
  uint64_t next; /* In the block of constants. */
} uploader;

/* The executable's constants, then the plan's. */
static const xlagpu_constant *constant_at(const xlagpu_program *program, size_t index) {
  const xlagpu_executable *executable = program->executable;
  const xlagpu_graph_plan *plan = &((const xlagpu_cuda_program *)program->backend)->graph_plan;
  if (index < executable->constant_count) return &executable->constants[index];
  index -= executable->constant_count;
  return index < plan->table_count ? &plan->tables[index] : NULL;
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

static xlagpu_error *upload_constant(uploader *state, const xlagpu_constant *constant) {
  const xlagpu_device *device = state->program->device;
  uint64_t address = state->next;
  if (constant->module == XLAGPU_NO_INDEX) {
    state->next += xlagpu_cuda_padded_size(constant->size);
  } else {
    XLAGPU_RETURN_IF_ERROR(find_global(state->program, constant, &address));
  }
  if (constant->allocation != XLAGPU_NO_INDEX) {
    state->program->slots[constant->allocation].address = address;
  }
  if (!constant->data || !constant->size) return NULL;
  return device->ops->upload(device, address, constant->data, constant->size, state->stream);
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
  uploader state = {.program = program, .next = cuda->constants};
  XLAGPU_RETURN_IF_ERROR(device->ops->create_stream(device, &state.stream));
  xlagpu_error *error = NULL;
  for (size_t i = 0; !error && (constant = constant_at(program, i)); i++) {
    error = upload_constant(&state, constant);
    if (error) error = xlagpu_error_wrap(error, "constant %s", constant->symbol);
  }
  error = xlagpu_device_finish(device, state.stream, error);
  device->ops->destroy_stream(device, state.stream);
  return error;
}
