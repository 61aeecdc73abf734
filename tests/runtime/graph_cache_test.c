/* Buffers that move between runs, and the change from the plain graph to the fused one. */
#include <sched.h>

#include "cuda/program.h"
#include "tests/runtime/random_programs.h"
#include "tests/runtime/support.h"

static uint64_t calls(const char *pattern) { return xlagpu_emulator_count_calls(pattern); }

typedef struct buffer_set {
  xlagpu_buffer *inputs, *outputs;
} buffer_set;

static void make_sets(session *run, buffer_set *sets, size_t count) {
  for (size_t i = 0; i < count; i++) {
    bind_new_buffers(run);
    sets[i] = (buffer_set){run->input_buffers, run->output_buffers};
  }
}

static void use_set(session *run, buffer_set set) {
  run->input_buffers = set.inputs;
  run->output_buffers = set.outputs;
}

static void cycle(session *run, const buffer_set *sets, size_t count, size_t runs) {
  for (size_t i = 0; i < runs; i++) {
    use_set(run, sets[i % count]);
    assert_ok(enqueue(run, NULL));
  }
}

static void check_results(session *run, const buffer_set *sets, size_t count) {
  for (size_t i = 0; i < count; i++) {
    use_set(run, sets[i]);
    download_outputs(run, NULL);
    cr_assert(outputs_are_expected(run), "set %zu", i);
  }
}

TestSuite(graph_cache, .timeout = 120);

Test(graph_cache, buffers_that_recur_soon_need_no_updates) {
  static const size_t periods[] = {2, 3, 8};
  for (size_t i = 0; i < COUNT(periods); i++) {
    session run = open_fixture("nested_loops", GRAPH);
    buffer_set sets[8];
    make_sets(&run, sets, periods[i]);
    cycle(&run, sets, periods[i], 60 * periods[i]);
    check_results(&run, sets, periods[i]);
    xlagpu_emulator_reset_calls();
    cycle(&run, sets, periods[i], 24);
    cr_assert_eq(calls("cuGraph*"), 24, "period %zu", periods[i]);
    check_results(&run, sets, periods[i]);
    close_session(&run);
  }
}

Test(graph_cache, ever_new_buffers_update_one_graph) {
  session run = open_fixture("nested_loops", GRAPH);
  buffer_set sets[100];
  make_sets(&run, sets, COUNT(sets));
  xlagpu_emulator_reset_calls();
  cycle(&run, sets, COUNT(sets), 2 * COUNT(sets));
  check_results(&run, sets, COUNT(sets));
  cr_assert_eq(calls("cuGraphCreate") + calls("cuGraphInstantiate*") + calls("cuMemAlloc*"), 0);
  close_session(&run);
}

Test(graph_cache, more_recurring_buffers_than_graphs_give_right_results) {
  session run = open_fixture("switch_in_scan", GRAPH);
  buffer_set sets[11];
  make_sets(&run, sets, COUNT(sets));
  cycle(&run, sets, COUNT(sets) - 1, 400);
  cycle(&run, sets, COUNT(sets), COUNT(sets));
  check_results(&run, sets, COUNT(sets));
  close_session(&run);
}

Test(graph_cache, one_kernel_is_launched_with_no_graph) {
  xlagpu_emulator_reset_calls();
  session run = open_fixture("saxpy", GRAPH);
  buffer_set sets[3];
  make_sets(&run, sets, COUNT(sets));
  cycle(&run, sets, COUNT(sets), 6);
  check_results(&run, sets, COUNT(sets));
  cr_assert_eq(calls("cuLaunchKernel*"), 6);
  cr_assert_eq(calls("cuGraph*") + calls("cuEvent*"), 0);
  close_session(&run);
}

Test(graph_cache, a_one_off_run_compiles_nothing_and_later_ones_move_to_the_fused_kernel) {
  xlagpu_emulator_reset_calls();
  close_session((session[]){open_fixture("counted_loop", GRAPH)});
  uint64_t unfused_loads = calls("cuModuleLoad*");
  xlagpu_emulator_reset_calls();
  session run = open_with_defaults("counted_loop");
  assert_ok(run_on_host(&run));
  cr_assert_eq(calls("cuModuleLoad*"), unfused_loads);

  xlagpu_emulator_reset_calls();
  while (!calls("cuGraphInstantiate*")) {
    assert_ok(run_on_host(&run));
    cr_assert(outputs_are_expected(&run));
    sched_yield();
  }
  cr_assert_eq(calls("cuModuleLoad*"), 1);
  cr_assert_eq(calls("cuGraphConditional*"), 0);
  close_session(&run);
}

Test(graph_cache, runs_go_on_unfused_if_the_compiler_fails) {
  session run = open_with_defaults("counted_loop");
  xlagpu_emulator_reset_calls();
  xlagpu_emulator_fail_call("cuModuleLoad*", 1, CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
  for (int after = 0; after<20; after += calls("cuModuleLoad*")> 0) {
    assert_ok(run_on_host(&run));
    cr_assert(outputs_are_expected(&run));
  }
  cr_assert_eq(calls("cuGraphInstantiate*"), 0);
  close_session(&run);
}

Test(graph_cache, unconfirmed_ptx_is_not_fused_by_default_where_cubins_run) {
  for (int is_unconfirmed = 0; is_unconfirmed < 2; is_unconfirmed++) {
    session run = {.device = open_test_device(GRAPH)};
    /* Its module has no cubin for the emulator to turn down. */
    xlagpu_executable executable = *draw_executable(&run.arena, 1);
    executable.ptx_is_unconfirmed = is_unconfirmed;
    assert_ok(xlagpu_program_create(run.device, &executable, NULL, &run.program));
    xlagpu_fused_plan *fused = &((xlagpu_cuda_program *)run.program->backend)->fused;
    cr_assert_eq(atomic_load(&fused->is_pending) || atomic_load(&fused->is_ready), !is_unconfirmed);
    cr_assert_not(xlagpu_program_runs_unconfirmed_ptx(run.program));
    close_session(&run);
  }
}

Test(graph_cache, a_small_loop_with_no_trip_count_is_fused_for_its_first_run) {
  xlagpu_emulator_reset_calls();
  session run = open_with_defaults("while_loop");
  assert_ok(run_on_host(&run));
  cr_assert(outputs_are_expected(&run));
  cr_assert_eq(calls("cuGraphConditional*"), 0);
  close_session(&run);
}
