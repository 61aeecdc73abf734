#include <err.h>

#include "bench/harness/runtime.h"
#include "xlagpu/xlagpu.h"

struct buffer_set {
  xlagpu_buffer *inputs, *outputs;
};

static const workload *work;
static const xlagpu_signature *signature;
static xlagpu_device *device;
static xlagpu_call *call;
static xlagpu_input *host_inputs;
static xlagpu_output *host_outputs;

void (*const runtime_free_outputs)(buffer_set *) = NULL;

static void check(xlagpu_error *error) {
  if (error) errx(1, "%s", xlagpu_error_message(error));
}

void runtime_open(const workload *chosen, const runtime_options *options) {
  work = chosen;
  xlagpu_executable *executable;
  xlagpu_program *program;
  xlagpu_program_options program_options = {
      .fusion = options->is_for_warm_calls ? XLAGPU_FUSE_AT_CREATION : XLAGPU_FUSE_WHEN_IT_PAYS};
  check(xlagpu_executable_load_file(work->path, NULL, &executable));
  check(xlagpu_device_open(&(xlagpu_device_options){.driver = options->library}, &device));
  check(xlagpu_program_create(device, executable, &program_options, &program));
  check(xlagpu_call_create(program, &call));
  signature = xlagpu_executable_signature(executable);
  host_inputs = allocate(work->input_count, sizeof *host_inputs);
  host_outputs = allocate(work->output_count, sizeof *host_outputs);
  for (size_t i = 0; i < work->input_count; i++) {
    host_inputs[i] = (xlagpu_input){.data = work->inputs[i].data, .size = work->inputs[i].size};
  }
  for (size_t i = 0; i < work->output_count; i++) {
    host_outputs[i] = (xlagpu_output){.data = work->outputs[i].data, .size = work->outputs[i].size};
  }
}

void runtime_run_host_arrays(void) {
  check(xlagpu_call_run(call, host_inputs, work->input_count, host_outputs, work->output_count));
}

buffer_set *runtime_create_set(void) {
  buffer_set *set = allocate(1, sizeof *set);
  set->inputs = allocate(work->input_count, sizeof *set->inputs);
  set->outputs = allocate(work->output_count, sizeof *set->outputs);
  for (size_t i = 0; i < work->input_count; i++) {
    const xlagpu_array_info *info = &signature->inputs[i];
    check(xlagpu_device_allocate(device, info->device_size, &set->inputs[i]));
    check(xlagpu_device_upload(device, info, host_inputs[i], set->inputs[i], NULL));
  }
  for (size_t i = 0; i < work->output_count; i++) {
    if (work->outputs[i].donor == NOT_DONATED) {
      check(xlagpu_device_allocate(device, signature->outputs[i].device_size, &set->outputs[i]));
    } else {
      set->outputs[i] = set->inputs[work->outputs[i].donor];
    }
  }
  return set;
}

void runtime_run_set(buffer_set *set) {
  check(xlagpu_call_enqueue(call, set->inputs, work->input_count, set->outputs, work->output_count,
                            NULL));
  check(xlagpu_device_synchronize(device, NULL));
}
