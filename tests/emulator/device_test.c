#include <pthread.h>
#include <stdlib.h>

#include "tests/emulator/support.h"

static int attribute(CUdevice_attribute which) {
  int value = 0;
  OK(cuDeviceGetAttribute(&value, which, 0));
  return value;
}

Test(device, imitates_hopper_by_default) {
  int number = 0;
  char name[32];
  FAILS(cuDeviceGetCount(&number), NOT_INITIALIZED, "cuInit");
  OK(cuInit(0));
  OK(cuDeviceGetName(name, sizeof name, 0));
  cr_expect_str_eq(name, "xlagpu emulator");
  FAILS(cuDeviceGet(&number, 1), INVALID_DEVICE, "device 1");
  OK(cuDriverGetVersion(&number));
  cr_expect_eq(number, 13000);
  cr_expect_eq(attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN), 232448);
}

Test(device, takes_first_values_from_the_environment) {
  setenv("XLAGPU_EMULATOR_CAPABILITY", "86", 1);
  setenv("XLAGPU_EMULATOR_DRIVER_VERSION", "13000", 1);
  setenv("XLAGPU_EMULATOR_FAIL", "cuMemAlloc*:2:CUDA_ERROR_OUT_OF_MEMORY", 1);
  xlagpu_emulator_set_driver_version(12020);
  start();
  cr_expect_eq(attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR), 6);
  CUgraphConditionalHandle handle = 0;
  FAILS(cuGraphConditionalHandleCreate(&handle, new_graph(), primary, 0, 0), NOT_SUPPORTED,
        "12030");
  CUdeviceptr address = new_word(0);
  FAILS(cuMemAlloc_v2(&address, 4), OUT_OF_MEMORY, "told to fail");
  OK(cuMemAlloc_v2(&address, 4));
}

Test(device, names_a_bad_variable) {
  static const char *const cases[][2] = {
      {"XLAGPU_EMULATOR_SEED", "-1"},       {"XLAGPU_EMULATOR_CHECK_INITIALISATION", "yes"},
      {"XLAGPU_EMULATOR_FAIL", "cuInit:1"}, {"XLAGPU_EMULATOR_FAIL", "cuInit:0:2"},
      {"XLAGPU_EMULATOR_CAPABILITY", "91"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    setenv(cases[i][0], cases[i][1], 1);
    INVALID(cuInit(0), cases[i][0]);
    unsetenv(cases[i][0]);
  }
}

Test(device, counts_and_fails_calls, .init = start) {
  const CUdeviceptr word = new_word(0);
  const char *text = NULL;
  xlagpu_emulator_reset_calls();
  xlagpu_emulator_fail_call("*", 2, CUDA_ERROR_UNKNOWN);
  OK(cuGetErrorName(CUDA_ERROR_NOT_READY, &text));
  cr_expect_str_eq(text, "CUDA_ERROR_NOT_READY");
  OK(cuMemFree_v2(word));
  OK(cuCtxSynchronize());
  FAILS(cuStreamSynchronize(NULL), UNKNOWN, "cuStreamSynchronize");
  cr_expect_eq(xlagpu_emulator_count_calls("cu*Synchronize"), 2);
}

Test(context, owns_what_was_made_in_it, .init = start) {
  CUcontext own = NULL, current = NULL;
  const size_t live = xlagpu_emulator_live_objects();
  OK(cuCtxCreate_v2(&own, 0, 0));
  FAILS(cuStreamSynchronize(main_stream), INVALID_HANDLE, "another context");
  CUevent event = new_event();
  new_word(0);
  cr_expect_eq(xlagpu_emulator_live_objects(), live + 2);
  OK(cuCtxDestroy_v2(own));
  cr_expect_eq(xlagpu_emulator_live_objects(), live);
  OK(cuCtxGetCurrent(&current));
  cr_expect_eq(current, primary);
  FAILS(cuEventQuery(event), INVALID_HANDLE, "not a live event");
  FAILS(cuEventQuery((CUevent)main_stream), INVALID_HANDLE, "not a live event");
  FAILS(cuCtxPushCurrent_v2(own), INVALID_CONTEXT, "not a live context");
  OK(cuDevicePrimaryCtxRelease_v2(0));
  FAILS(cuCtxSynchronize(), CONTEXT_IS_DESTROYED, "released");
  FAILS(cuDevicePrimaryCtxRelease_v2(0), INVALID_CONTEXT, "not retained");
}

static void *work_on_own_stream(void *out_is_right) {
  CUdeviceptr word = 0;
  bool is_right = cuMemAlloc_v2(&word, 4) == CUDA_ERROR_INVALID_CONTEXT &&
                  !cuCtxPushCurrent_v2(primary) && !cuMemAlloc_v2(&word, 4);
  for (unsigned i = 0, seen = 0; i < 2000 && is_right; i++) {
    is_right = !cuMemsetD32Async(word, i, 1, CU_STREAM_PER_THREAD) &&
               !cuMemcpyDtoHAsync_v2(&seen, word, 4, CU_STREAM_PER_THREAD) && seen == i;
  }
  *(bool *)out_is_right = is_right;
  return NULL;
}

Test(context, each_thread_has_its_own_stack, .init = start) {
  pthread_t threads[4];
  bool is_right[4];
  for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, work_on_own_stream, &is_right[i]);
  for (int i = 0; i < 4; i++) cr_expect(pthread_join(threads[i], NULL) == 0 && is_right[i]);
}
