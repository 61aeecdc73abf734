#include "tests/runtime/random_programs.h"

#include "tests/runtime/support.h"

enum { PROGRAMS = 150 };

static void check_program(xlagpu_device *device, mode how, uint64_t seed) {
  xlagpu_arena arena = {0};
  const xlagpu_executable *executable = draw_executable(&arena, seed);
  xlagpu_program *program = create_program(device, executable, how);
  xlagpu_call *call = NULL;
  assert_ok(xlagpu_call_create(program, &call));
  _Alignas(4) random_state expected, actual;
  xlagpu_input inputs[STATE_COUNT];
  xlagpu_output outputs[STATE_COUNT];
  uint64_t random = seed + 99;
  for (int i = 0; i < STATE_COUNT; i++) {
    for (int j = 0; j < STATE_SIZE; j++) actual[i][j] = expected[i][j] = random_below(&random, 256);
    inputs[i] = (xlagpu_input){actual[i], STATE_SIZE, NULL};
    outputs[i] = (xlagpu_output){actual[i], STATE_SIZE, NULL};
  }
  for (uint64_t round = 0; round < 3; round++) {
    xlagpu_emulator_set_seed(3 * seed + round);
    xlagpu_call_set_seed(call, random + round);
    assert_ok(xlagpu_call_run(call, inputs, STATE_COUNT, outputs, STATE_COUNT));
    interpret(executable, expected, random + round);
    cr_assert_arr_eq(actual, expected, sizeof expected, "seed %d", (int)seed);
  }
  xlagpu_call_destroy(call);
  xlagpu_program_destroy(program);
  xlagpu_arena_release(&arena);
}

static void check_programs(mode how) {
  xlagpu_emulator_check_initialisation(true);
  xlagpu_device *device = open_test_device(how);
  for (uint64_t seed = 0; seed < PROGRAMS; seed++) check_program(device, how, seed);
  xlagpu_device_destroy(device);
}

Test(random_programs, as_graphs) { check_programs(GRAPH); }
Test(random_programs, as_graphs_of_if_nodes) { check_programs(GRAPH_OF_IF_NODES); }
Test(random_programs, fused) { check_programs(FUSED); }
Test(random_programs, on_a_stream) { check_programs(STREAM); }
