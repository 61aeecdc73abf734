/* What a warm call asks of the driver. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/runtime/support.h"

static uint64_t calls(const char *pattern) { return xlagpu_emulator_count_calls(pattern); }

static void check_one_launch(session *run) {
  bind_new_buffers(run);
  assert_ok(enqueue(run, NULL));
  xlagpu_emulator_reset_calls();
  assert_ok(enqueue(run, NULL));
  cr_assert_eq(calls("cu*Launch*"), 1);
  cr_assert_eq(calls("cu*Synchronize"), 0);
  cr_assert_eq(calls("*"), 1 + calls("cuCtxP*Current*"));
  download_outputs(run, NULL);
}

Test(driver_calls, a_warm_call_is_one_launch) {
  static const char *const fixtures[] = {"branches",     "counted_loop",   "while_loop", "scan",
                                         "nested_loops", "switch_in_scan", "donation"};
  for (size_t i = 0; i < COUNT(fixtures); i++) {
    session run = open_fixture(fixtures[i], GRAPH);
    check_one_launch(&run);
    cr_assert(outputs_are_expected(&run), "%s", fixtures[i]);
    close_session(&run);
  }
}

Test(driver_calls, a_warm_call_of_a_corpus_loop_is_one_launch) {
  const char *corpus = getenv("XLAGPU_CORPUS");
  if (!corpus) cr_skip_test("XLAGPU_CORPUS does not name the corpus");
  static const char *const cases[] = {"ode_rk4", "while_collatz", "nested_loops", "switch_in_scan"};
  static const char *const targets[] = {"sm80-jax0.10.2", "sm90-jax0.10.2", "sm90-jax0.9.2"};
  for (size_t i = 0; i < COUNT(cases) * COUNT(targets); i++) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/cases/%s", corpus, cases[i / COUNT(targets)]);
    session run = load_case(folder, targets[i % COUNT(targets)]);
    start_session(&run, GRAPH);
    check_one_launch(&run);
    close_session(&run);
  }
}

Test(driver_calls, the_trip_count_does_not_matter) {
  session run = open_fixture("while_loop", GRAPH);
  for (int32_t trips = 0; trips <= 2000; trips += 1000) {
    run.inputs[0].data = &trips;
    check_one_launch(&run);
    cr_assert_eq(*(int32_t *)run.outputs[1].data, trips);
  }
  close_session(&run);
}

Test(driver_calls, a_new_address_updates_only_the_nodes_that_use_it) {
  session run = open_fixture("branches", GRAPH);
  bind_new_buffers(&run);
  xlagpu_buffer spare = run.input_buffers[2];
  bind_new_buffers(&run);
  assert_ok(enqueue(&run, NULL));
  run.input_buffers[2] = spare;
  xlagpu_emulator_reset_calls();
  assert_ok(enqueue(&run, NULL));
  cr_assert_eq(calls("cuGraphExecNodeSetParams"), 1);
  cr_assert_eq(calls("cuGraph*"), 2);
  download_outputs(&run, NULL);
  cr_assert(outputs_are_expected(&run));
  close_session(&run);
}

Test(driver_calls, small_host_arrays_travel_in_one_copy_each_way) {
  session run = open_fixture("all_types", GRAPH);
  assert_ok(run_on_host(&run));
  xlagpu_emulator_reset_calls();
  assert_ok(run_on_host(&run));
  cr_assert_eq(calls("cuMemcpyHtoD*"), 1);
  cr_assert_eq(calls("cuMemcpyDtoH*"), 1);
  cr_assert_eq(calls("cu*Synchronize"), 1);
  cr_assert_eq(calls("*"), 4 + calls("cuCtxP*Current*"));
  close_session(&run);
}

Test(driver_calls, stream_replay_waits_only_where_the_host_must_decide) {
  session run = open_fixture("counted_loop", STREAM);
  bind_new_buffers(&run);
  xlagpu_emulator_reset_calls();
  assert_ok(enqueue(&run, NULL));
  cr_assert_geq(calls("cuLaunchKernel*"), 300);
  cr_assert_eq(calls("cu*Synchronize"), 0);
  close_session(&run);
}

Test(driver_calls, a_small_buffer_that_many_kernels_use_moves_in_one_update) {
  session run = open_fixture("wide_switch", GRAPH);
  for (int round = 0; round < 2; round++) {
    bind_new_buffers(&run);
    xlagpu_emulator_reset_calls();
    assert_ok(enqueue(&run, NULL));
    cr_assert_leq(calls("cuGraphExecNodeSetParams"), 4);
    download_outputs(&run, NULL);
    cr_assert(outputs_are_expected(&run));
  }
  close_session(&run);
}
