/* Inside a host application: its threads, its streams and its context. */
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "driver_api/functions.h"
#include "driver_api/host_functions.h"
#include "driver_api/types.h"
#include "tests/runtime/support.h"

/* The application's own calls of the driver. */
static struct {
#define X(symbol, parameters) CUresult(*symbol) parameters;
  DRIVER_API_STREAM_FUNCTIONS(X)
  DRIVER_API_HOST_FUNCTIONS(X)
#undef X
} cuda;

static void open_driver(void) {
  void *library = dlopen(test_driver(), RTLD_NOW), *function;
  cr_assert_not_null(library);
#define X(symbol, parameters)         \
  function = dlsym(library, #symbol); \
  memcpy(&cuda.symbol, &function, sizeof function);
  DRIVER_API_STREAM_FUNCTIONS(X)
  DRIVER_API_HOST_FUNCTIONS(X)
#undef X
}

TestSuite(embedding, .init = open_driver);

typedef struct worker {
  pthread_t thread;
  const xlagpu_program *program;
  int32_t first_trips;
  int right_results;
} worker;

enum { WORKERS = 8, ROUNDS = 20 };

static void *work(void *argument) {
  worker *self = argument;
  xlagpu_call *call = NULL;
  xlagpu_error *error = xlagpu_call_create(self->program, &call);
  for (int32_t trips = self->first_trips; !error && trips < self->first_trips + ROUNDS; trips++) {
    float x[8] = {0}, result[8];
    int32_t made = -1;
    xlagpu_input inputs[] = {{&trips, sizeof trips, NULL}, {x, sizeof x, NULL}};
    xlagpu_output outputs[] = {{result, sizeof result, NULL}, {&made, sizeof made, NULL}};
    error = xlagpu_call_run(call, inputs, 2, outputs, 2);
    self->right_results += !error && made == trips && result[7] == (float)trips;
  }
  xlagpu_error_destroy(error);
  xlagpu_call_destroy(call);
  return NULL;
}

Test(embedding, one_program_serves_many_threads) {
  for (mode how = GRAPH; how <= STREAM; how++) {
    session run = open_fixture("while_loop", how);
    worker workers[WORKERS];
    for (int i = 0; i < WORKERS; i++) {
      workers[i] = (worker){.program = run.program, .first_trips = 5 * i};
      cr_assert_eq(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (int i = 0; i < WORKERS; i++) {
      pthread_join(workers[i].thread, NULL);
      cr_expect_eq(workers[i].right_results, ROUNDS);
    }
    close_session(&run);
  }
}

Test(embedding, runs_on_the_hosts_context_and_takes_turns_across_its_streams) {
  CUcontext context, current;
  cr_assert_eq(cuda.cuInit(0), CUDA_SUCCESS);
  cr_assert_eq(cuda.cuCtxCreate_v2(&context, 0, 0), CUDA_SUCCESS);
  for (int round = 0; round < 16; round++) {
    xlagpu_emulator_set_seed(round);
    CUstream streams[2];
    for (int i = 0; i < 2; i++)
      cr_assert(!cuda.cuStreamCreate(&streams[i], CU_STREAM_NON_BLOCKING));
    session run = load_fixture("scan");
    xlagpu_device_options options = {.driver = test_driver(), .context = context};
    assert_ok(xlagpu_device_open(&options, &run.device));
    run.program = create_program(run.device, run.executable, round % 2 ? STREAM : GRAPH);
    assert_ok(xlagpu_call_create(run.program, &run.call));
    xlagpu_buffer *inputs[2], *outputs[2];
    for (int i = 0; i < 2; i++) {
      bind_new_buffers(&run);
      inputs[i] = run.input_buffers;
      outputs[i] = run.output_buffers;
    }
    for (int i = 0; i < 2; i++) {
      assert_ok(xlagpu_call_enqueue(run.call, inputs[i], 2, outputs[i], 4, streams[i]));
    }
    cr_assert(!cuda.cuCtxSynchronize());
    for (int i = 0; i < 2; i++) {
      run.output_buffers = outputs[i];
      download_outputs(&run, streams[i]);
      cr_assert(outputs_are_expected(&run));
      cr_assert(!cuda.cuStreamDestroy_v2(streams[i]));
    }
    close_session(&run);
    cr_assert(!cuda.cuCtxGetCurrent(&current) && current == context);
  }
  cr_assert(!cuda.cuCtxDestroy_v2(context));
}

Test(embedding, leaves_no_context_current) {
  session run = open_fixture("saxpy", GRAPH);
  assert_ok(run_on_host(&run));
  CUcontext current;
  cr_assert(!cuda.cuCtxGetCurrent(&current) && !current);
  close_session(&run);
}
