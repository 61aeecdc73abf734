#include <string.h>

#include "tests/emulator/support.h"

TestSuite(stream, .init = start);

Test(stream, a_wait_runs_only_what_it_needs) {
  CUstream other = new_stream(CU_STREAM_NON_BLOCKING);
  CUevent event = new_event();
  enqueue_letter(other, 'a');
  OK(cuEventRecord(event, other));
  enqueue_letter(other, 'c');
  OK(cuStreamWaitEvent(main_stream, event, 0));
  OK(cuEventRecord(event, other));
  OK(cuStreamDestroy_v2(other));
  enqueue_letter(main_stream, 'b');
  cr_expect_str_empty(trace);
  OK(cuStreamSynchronize(main_stream));
  cr_expect_str_eq(trace, "ab");
  OK(cuCtxSynchronize());
  cr_expect_str_eq(trace, "abc");
}

Test(stream, a_missing_wait_is_caught) {
  CUstream producer = new_stream(CU_STREAM_NON_BLOCKING);
  CUevent event = new_event();
  for (int drops = 0; drops < 2; drops++) {
    const CUdeviceptr from = new_word(0), to = new_word(0);
    xlagpu_emulator_drop_dependency(drops);
    OK(cuMemsetD32Async(from, 7, 1, producer));
    OK(cuEventRecord(event, producer));
    OK(cuStreamWaitEvent(main_stream, event, 0));
    OK(cuMemcpyDtoDAsync_v2(to, from, 4, main_stream));
    OK(cuCtxSynchronize());
    cr_expect_eq(read_word(to), drops ? 0 : 7);
  }
}

Test(stream, legacy_is_ordered_with_blocking_streams_only) {
  for (uint64_t seed = 0; seed < 4; seed++) {
    xlagpu_emulator_set_seed(seed);
    memset(trace, 0, sizeof trace);
    enqueue_letter(main_stream, 'x');
    enqueue_letter(new_stream(0), 'a');
    enqueue_letter(NULL, 'b');
    enqueue_letter(CU_STREAM_PER_THREAD, 'c');
    OK(cuStreamSynchronize(CU_STREAM_LEGACY));
    cr_expect_str_eq(trace, "abc");
  }
}

Test(stream, polling_makes_progress_and_events_time) {
  CUevent begin = new_event(), end = new_event();
  float milliseconds = -1;
  OK(cuEventQuery(end));
  FAILS(cuEventElapsedTime(&milliseconds, begin, end), INVALID_HANDLE, "never recorded");
  OK(cuEventRecord(begin, main_stream));
  OK(cuEventRecord(end, main_stream));
  FAILS(cuEventElapsedTime(&milliseconds, begin, end), NOT_READY, "not finished");
  FAILS(cuStreamQuery(main_stream), NOT_READY, "work left");
  OK(cuStreamQuery(main_stream));
  OK(cuEventElapsedTime(&milliseconds, begin, end));
  cr_expect_geq(milliseconds, 0);
}

static void count(void *counter) { ++*(size_t *)counter; }

Test(stream, the_queue_is_bounded) {
  size_t counter = 0;
  for (int i = 0; i < 100000; i++) OK(cuLaunchHostFunc(main_stream, count, &counter));
  cr_expect(counter >= 100000 - 4096 && counter < 100000);
  OK(cuStreamSynchronize(main_stream));
  cr_expect_eq(counter, 100000);
}

static void call_driver(void *out_result) { *(CUresult *)out_result = cuCtxSynchronize(); }

Test(stream, a_host_function_cannot_call_the_driver) {
  CUresult result = CUDA_SUCCESS;
  OK(cuLaunchHostFunc(main_stream, call_driver, &result));
  OK(cuCtxSynchronize());
  FAILS(result, NOT_PERMITTED, "host function");
}
