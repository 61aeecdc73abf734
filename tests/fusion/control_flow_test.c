#include <string.h>

#include "tests/fusion/kit.h"

static const xlagpu_slice counter = {TEMPORARY, 0, 4, NULL}, flag = {TEMPORARY, 256, 4, NULL};

static xlagpu_thunk decide(void) {
  return launch_kernel(add_kernel(count_down), 1, 1, counter, flag);
}

static xlagpu_thunk while_counting(xlagpu_sequence body) {
  xlagpu_slice predicate = {TEMPORARY, flag.offset, 1, NULL};
  return (xlagpu_thunk){XLAGPU_THUNK_WHILE, "",
                        .loop = {.predicate = predicate, STEPS(decide()), body}};
}

static xlagpu_thunk choose(uint64_t index_size, xlagpu_sequence first, xlagpu_sequence second) {
  xlagpu_sequence branches[] = {first, second};
  return (xlagpu_thunk){XLAGPU_THUNK_CONDITIONAL, "",
                        .conditional = {{TEMPORARY, flag.offset, index_size, NULL},
                                        2,
                                        xlagpu_arena_copy(&kit.arena, branches, sizeof branches)}};
}

static xlagpu_thunk wide(void) { return launch(mix, 1, 256, A, B); }
static xlagpu_thunk large(void) { return launch(mix, 100, 128, B, C); }

/* XLA reuses a predicate's memory as soon as it has been read. */
Test(control_flow, a_body_may_overwrite_its_predicate) {
  assert_fuses_as("cF", fill(counter, 5), while_counting(STEPS(fill(flag, 0), wide())));
}

Test(control_flow, the_step_after_a_loop_may_overwrite_its_predicate) {
  assert_fuses_as("F", repeat(3, STEPS(fill(counter, 3), while_counting(STEPS(wide())),
                                       fill(flag, 1), launch(rotate, 1, 256, B, A))));
}

Test(control_flow, a_branch_may_overwrite_its_index) {
  xlagpu_sequence none = {0};
  assert_fuses_as("F", fill(flag, 0),
                  choose(4, STEPS(fill(flag, 1), wide()), STEPS(launch(mix, 1, 256, B, C))),
                  choose(1, none, STEPS(wide())), fill(flag, 0));
}

Test(control_flow, an_index_out_of_range_takes_the_last_branch) {
  assert_fuses_as("F", fill(flag, -7), choose(4, STEPS(wide()), STEPS(fill(words(C, 0, 9), 77))));
}

static xlagpu_slice moving(uint32_t allocation, uint32_t loop_depth, const uint64_t *table) {
  xlagpu_loop_offset offset = {loop_depth, table ? 0 : -24, table ? 0 : 40,
                               88,         table,           table ? 3 : 0};
  return (xlagpu_slice){allocation, 16, 48, xlagpu_arena_copy(&kit.arena, &offset, sizeof offset)};
}

Test(control_flow, offsets_follow_their_own_loops) {
  static const uint64_t outer[] = {88, 0, 2}, inner[] = {1, 64, 30};
  assert_fuses_as(
      "F", repeat(4, STEPS(repeat(5, STEPS(wide(), copy(moving(B, 0, outer), moving(A, 1, inner)),
                                           copy(moving(B, 1, NULL), moving(C, 0, NULL)))))));
}

Test(control_flow, steps_that_move_with_an_unfused_loop_stay_outside) {
  xlagpu_thunk inner = copy(moving(B, 1, NULL), words(A, 0, 12));
  xlagpu_thunk outer = copy(moving(C, 0, NULL), words(A, 50, 12));
  assert_fuses_as("while(|kFcFwhile(|Fc))",
                  repeat(4, STEPS(large(), wide(), wide(), outer, repeat(4, STEPS(wide(), inner)),
                                  repeat(2, STEPS(wide(), wide(), outer)))));
}

Test(control_flow, runs_are_fused_inside_what_is_too_large) {
  assert_fuses_as("cwhile(k|Fkif(kF|k))", fill(counter, 3),
                  while_counting(STEPS(wide(), wide(), large(),
                                       choose(1, STEPS(large(), wide(), wide()), STEPS(wide())))));
}

Test(control_flow, the_seed_is_that_of_each_run) {
  xlagpu_thunk seed = {XLAGPU_THUNK_RNG_SEED, "", .rng_seed = {words(A, 3, 2)}};
  assert_fuses_as("F", seed, wide());
}

Test(control_flow, independent_steps_share_a_phase) {
  assert_fuses_as("F", launch(mix, 1, 64, A, B), launch(mix, 1, 20, A, C));
  cr_assert(kit.first_fused.block[0] == 96 && !strstr(kit.ptx, ".sync"));
}

Test(control_flow, saved_launches_count_sure_trips_only) {
  assert_fuses_as("while(|kF)", repeat(3, STEPS(large(), repeat(10, STEPS(wide(), wide())))));
  cr_assert(kit.fusion.saved_launches == 3 * (10 * 3 - 1) && !kit.fusion.has_open_loop);
  assert_fuses_as("cF", fill(counter, 9), while_counting(STEPS(wide())));
  cr_assert(kit.fusion.saved_launches == 1 && kit.fusion.has_open_loop);
}

Test(control_flow, the_launch_lists_what_it_touches) {
  assert_fuses_as("F", repeat(2, STEPS(copy(moving(A, 0, NULL), words(B, 2, 12)),
                                       fill(words(B, 14, 2), 1), fill(words(B, 30, 1), 2))));
  const xlagpu_kernel_buffer expected[] = {{words(A, 0, 0), false, false},
                                           {words(B, 0, 0), false, false},
                                           {words(A, 4, 12 + 22), false, false},
                                           {words(B, 2, 14), true, false},
                                           {words(B, 30, 1), true, false}};
  cr_assert(kit.first_fused.parameter_count == 2 && kit.first_fused.buffer_count == 5);
  for (size_t i = 0; i < COUNT(expected); i++) {
    xlagpu_kernel_buffer actual = kit.first_fused.buffers[i];
    xlagpu_slice slice = expected[i].slice;
    cr_assert(actual.slice.allocation == slice.allocation && actual.slice.offset == slice.offset &&
                  actual.slice.size == slice.size && actual.written == expected[i].written,
              "buffer %zu", i);
  }
}
