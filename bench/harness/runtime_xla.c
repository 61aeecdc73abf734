/* XLA's runtime, through the C interface of JAX's CUDA plugin. As in JAX, XLA_FLAGS and
 * XLA_PYTHON_CLIENT_PREALLOCATE=false configure it. */
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bench/harness/pjrt.h"
#include "bench/harness/runtime.h"

struct buffer_set {
  void **inputs, **outputs;
};

static const workload *work;
static const pjrt_api *api;
static void *client, *device, *executable;
static int *input_types;
static buffer_set *host_set;
static void **downloads;

static void invoke(pjrt_function function, pjrt_header *arguments, size_t size) {
  arguments->size = size;
  void *error = api->functions[function](arguments);
  if (!error) return;
  pjrt_error_message message = {.header.size = sizeof message, .error = error};
  api->functions[PJRT_ERROR_MESSAGE](&message);
  errx(1, "%.*s", (int)message.size, message.text);
}

#define INVOKE(function, arguments) invoke(function, &(arguments).header, sizeof(arguments))

static void invoke_on(pjrt_function function, void *object) {
  pjrt_one_object arguments = {.object = object};
  INVOKE(function, arguments);
}

static void await(void *event) {
  invoke_on(PJRT_EVENT_AWAIT, event);
  invoke_on(PJRT_EVENT_DESTROY, event);
}

static int find_type(const char *name) {
  static const char *const names[] = {"",        "bool",    "int8",    "int16",   "int32",
                                      "int64",   "uint8",   "uint16",  "uint32",  "uint64",
                                      "float16", "float32", "float64", "bfloat16"};
  for (size_t type = 1; type < sizeof names / sizeof *names; type++) {
    if (!strcmp(names[type], name)) return (int)type;
  }
  errx(1, "the harness cannot pass %s to XLA", name);
}

static void create_client(const char *plugin_path) {
  if (!plugin_path) errx(2, "give XLA's plugin with -l");
  void *plugin = dlopen(plugin_path, RTLD_LAZY);
  const pjrt_api *(*get_api)(void) = plugin ? dlsym(plugin, "GetPjrtApi") : NULL;
  if (!get_api) errx(1, "%s", dlerror());
  api = get_api();
  invoke(PJRT_PLUGIN_INITIALIZE, &(pjrt_header){0}, sizeof(pjrt_header));
  const char *preallocate = getenv("XLA_PYTHON_CLIENT_PREALLOCATE");
  pjrt_named_value option = {.header.size = sizeof option,
                             .name = "preallocate",
                             .name_size = strlen("preallocate"),
                             .type = PJRT_NAMED_BOOL,
                             .value = !preallocate || strcmp(preallocate, "false") != 0,
                             .value_size = 1};
  pjrt_client_create create = {.options = &option, .option_count = 1};
  INVOKE(PJRT_CLIENT_CREATE, create);
  pjrt_addressable_devices devices = {.client = client = create.client};
  INVOKE(PJRT_CLIENT_ADDRESSABLE_DEVICES, devices);
  if (!devices.count) errx(1, "XLA found no GPU");
  device = devices.devices[0];
}

static void load_executable(void) {
  /* A CompileOptionsProto for one replica and one partition. It takes the place of the file's,
   * so that flags come from XLA_FLAGS and nothing is dumped. */
  static const char options[] = "\x1a\x04\x20\x01\x28\x01";
  size_t size = work->pjrt_offset + work->pjrt_size;
  int file = open(work->path, O_RDONLY);
  char *bytes = file < 0 ? MAP_FAILED : mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (bytes == MAP_FAILED) err(1, "%s", work->path);
  pjrt_deserialize_and_load load = {.client = client,
                                    .bytes = bytes + work->pjrt_offset,
                                    .size = work->pjrt_size,
                                    .options = options,
                                    .options_size = sizeof options - 1};
  INVOKE(PJRT_EXECUTABLE_DESERIALIZE_AND_LOAD, load);
  executable = load.executable;
  munmap(bytes, size);
  close(file);
}

static buffer_set *create_empty_set(void) {
  buffer_set *set = allocate(1, sizeof *set);
  set->inputs = allocate(work->input_count, sizeof *set->inputs);
  set->outputs = allocate(work->output_count, sizeof *set->outputs);
  return set;
}

void runtime_open(const workload *chosen, const runtime_options *options) {
  work = chosen;
  create_client(options->library);
  load_executable();
  input_types = allocate(work->input_count, sizeof *input_types);
  for (size_t i = 0; i < work->input_count; i++) input_types[i] = find_type(work->inputs[i].type);
  host_set = create_empty_set();
  downloads = allocate(work->output_count, sizeof *downloads);
}

static void upload(buffer_set *set) {
  for (size_t i = 0; i < work->input_count; i++) {
    pjrt_buffer_from_host copy = {.client = client,
                                  .data = work->inputs[i].data,
                                  .type = input_types[i],
                                  .dimensions = work->inputs[i].dimensions,
                                  .rank = work->inputs[i].rank,
                                  .semantics = PJRT_IMMUTABLE_UNTIL_TRANSFER_COMPLETES,
                                  .device = device};
    INVOKE(PJRT_CLIENT_BUFFER_FROM_HOST_BUFFER, copy);
    invoke_on(PJRT_EVENT_DESTROY, copy.done_with_data); /* The data never changes. */
    set->inputs[i] = copy.buffer;
  }
}

/* With `out_done` NULL, XLA makes no event. */
static void execute(buffer_set *set, void **out_done) {
  static pjrt_execute_options options = {.header.size = sizeof options};
  pjrt_execute run = {.executable = executable,
                      .options = &options,
                      .inputs = &set->inputs,
                      .device_count = 1,
                      .input_count = work->input_count,
                      .outputs = &set->outputs,
                      .done = out_done};
  INVOKE(PJRT_LOADED_EXECUTABLE_EXECUTE, run);
}

static void free_buffers(void **buffers, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (buffers[i]) invoke_on(PJRT_BUFFER_DESTROY, buffers[i]);
    buffers[i] = NULL;
  }
}

static void free_outputs(buffer_set *set) { free_buffers(set->outputs, work->output_count); }

void (*const runtime_free_outputs)(buffer_set *) = free_outputs;

void runtime_run_host_arrays(void) {
  upload(host_set);
  execute(host_set, NULL);
  for (size_t i = 0; i < work->output_count; i++) {
    const workload_array *output = &work->outputs[i];
    pjrt_buffer_to_host copy = {
        .buffer = host_set->outputs[i], .data = output->data, .size = output->size};
    INVOKE(PJRT_BUFFER_TO_HOST_BUFFER, copy);
    downloads[i] = copy.done;
  }
  for (size_t i = 0; i < work->output_count; i++) await(downloads[i]);
  free_buffers(host_set->inputs, work->input_count);
  free_outputs(host_set);
}

buffer_set *runtime_create_set(void) {
  buffer_set *set = create_empty_set();
  upload(set);
  return set;
}

void runtime_run_set(buffer_set *set) {
  void *done = NULL;
  execute(set, &done);
  await(done);
  for (size_t i = 0; i < work->output_count; i++) {
    if (work->outputs[i].donor == NOT_DONATED) continue;
    void **input = &set->inputs[work->outputs[i].donor], *spent = *input;
    *input = set->outputs[i];
    set->outputs[i] = spent;
  }
}
