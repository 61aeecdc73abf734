/* Real executables give JAX's results, on every path. */
#include <string.h>

#include "tests/runtime/support.h"

static const char *const fixtures[] = {
    "saxpy",         "constants", "all_types",      "donation",     "passthrough", "empty",
    "layouts",       "branches",  "shared_memory",  "counted_loop", "while_loop",  "scan",
    "nested_loops",  "cond",      "switch_in_scan", "wide_switch",  "must_alias",  "nested_tuples",
    "dynamic_shape", "ids",       "jax-0.9.0",      "jax-0.9.2",    "jax-0.12.2",
};

static void check_host_arrays(session *run, const char *name) {
  for (uint64_t seed = 0; seed < 3; seed++) {
    xlagpu_emulator_set_seed(seed);
    assert_ok(run_on_host(run));
    cr_expect(outputs_are_expected(run), "%s, with host arrays", name);
  }
}

static void check_device_buffers(session *run, const char *name) {
  for (int round = 0; round < 2; round++) {
    bind_new_buffers(run);
    for (size_t i = 0; i < run->signature->output_count; i++) {
      const xlagpu_array_info *output = &run->signature->outputs[i];
      if (output->alias != XLAGPU_ALIAS_MUST) continue;
      run->output_buffers[i] = run->input_buffers[output->aliased_input];
    }
    assert_ok(enqueue(run, NULL));
    download_outputs(run, NULL);
    cr_expect(outputs_are_expected(run), "%s, with device buffers", name);
  }
}

static void check_fixtures(mode how) {
  for (size_t i = 0; i < COUNT(fixtures); i++) {
    session run = open_fixture(fixtures[i], how);
    check_host_arrays(&run, fixtures[i]);
    check_device_buffers(&run, fixtures[i]);
    close_session(&run);
  }
}

Test(fixtures, as_graphs) { check_fixtures(GRAPH); }
Test(fixtures, fused) { check_fixtures(FUSED); }
Test(fixtures, on_a_stream) { check_fixtures(STREAM); }
Test(fixtures, on_a_driver_without_switch_nodes) { check_fixtures(GRAPH_OF_IF_NODES); }
Test(fixtures, on_a_driver_without_conditional_nodes) { check_fixtures(OLD_DRIVER); }

static void check_every_branch(mode how) {
  session run = open_fixture("wide_switch", how);
  const int32_t *x = run.inputs[1].data, *result = run.outputs[0].data;
  for (int32_t choice = -2; choice < 43; choice++) {
    run.inputs[0].data = &choice;
    assert_ok(run_on_host(&run));
    int32_t clamped = choice < 0 ? 0 : choice > 39 ? 39 : choice;
    cr_assert_eq(result[3], x[3] + 100 * (clamped + 1));
  }
  close_session(&run);
}

Test(fixtures, one_switch_node_takes_every_branch) { check_every_branch(GRAPH); }
Test(fixtures, if_nodes_take_every_branch) { check_every_branch(GRAPH_OF_IF_NODES); }

Test(fixtures, dynamic_dimensions_take_any_size_up_to_the_bound) {
  session run = open_fixture("dynamic_shape", GRAPH);
  float x[3 * 9];
  for (size_t i = 0; i < COUNT(x); i++) x[i] = (float)i;
  const float *doubled = run.outputs[0].data, *sums = run.outputs[1].data;
  for (int64_t width = 8; width >= 0; width--) {
    run.inputs[0] = (xlagpu_input){x, 3 * width * sizeof *x, (int64_t[]){3, width}};
    assert_ok(run_on_host(&run));
    cr_assert_eq(run.outputs[0].dimensions[1], width);
    for (int64_t i = 0; i < 3 * width; i++) cr_assert_eq(doubled[i], 2 * x[i]);
    cr_assert_eq(2 * (int64_t)sums[1], width * (3 * width - 1));
  }
  run.inputs[0] = (xlagpu_input){x, sizeof x, (int64_t[]){3, 9}};
  assert_error(run_on_host(&run), XLAGPU_INVALID_ARGUMENT, "dimension 1 is 9, expected 0 to 8");
  close_session(&run);
}

Test(fixtures, the_seed_is_the_callers_or_new_each_run) {
  for (mode how = GRAPH; how <= FUSED; how++) {
    session run = open_fixture("rng_seed", how);
    const uint64_t *seed = run.outputs[0].data;
    assert_ok(run_on_host(&run));
    uint64_t first = *seed;
    assert_ok(run_on_host(&run));
    cr_assert(first && *seed && *seed != first);
    for (uint64_t chosen = 5; chosen; chosen <<= 31) {
      xlagpu_call_set_seed(run.call, chosen);
      assert_ok(run_on_host(&run));
      cr_assert_eq(*seed, chosen);
    }
    close_session(&run);
  }
}

Test(fixtures, the_stateful_rng_gives_one_series_on_both_paths) {
  float draws[2][2][8];
  for (mode how = GRAPH; how <= STREAM; how++) {
    session run = open_fixture("rng_state", how);
    for (int i = 0; i < 2; i++) {
      assert_ok(run_on_host(&run));
      memcpy(draws[how][i], run.outputs[0].data, sizeof draws[how][i]);
    }
    close_session(&run);
  }
  cr_assert_arr_eq(draws[GRAPH], draws[STREAM], sizeof draws[GRAPH]);
  cr_assert_arr_neq(draws[GRAPH][0], draws[GRAPH][1], sizeof draws[GRAPH][0]);
}
