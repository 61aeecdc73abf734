/* Work that is better left to the graph, and the size of what is generated. */
#include <stdio.h>
#include <string.h>

#include "tests/fusion/kit.h"

static const source spin = {.body =
                                "mov.u32 %x, 0; AGAIN: mad.lo.u32 %i, %i, 5, %x; add.u32 %x, %x, "
                                "2; setp.lt.u32 %p, %x, 3000;"
                                "@%p bra AGAIN; @%inside st.global.u32 [%to], %i;"};

static xlagpu_thunk tiny(void) { return launch(mix, 1, 32, B, A); }

Test(limits, a_lone_kernel_is_left_alone) {
  assert_fuses_as("kkk", tiny(), launch(mix, 17, 128, A, B), tiny());
  cr_assert_null(kit.ptx);
}

Test(limits, copies_of_many_pieces_stay_in_the_graph) {
  xlagpu_thunk odd = fill((xlagpu_slice){TEMPORARY, 1, 4001, NULL}, 0);
  assert_fuses_as("while(|ck)", repeat(2, STEPS(odd, tiny())));
  assert_fuses_as("F", repeat(2, STEPS(fill(words(TEMPORARY, 0, 1000), 0), tiny())));
}

Test(limits, long_blocks_are_fused_only_where_no_overlap_is_lost) {
  assert_fuses_as("F", repeat(2, STEPS(launch(spin, 1, 128, A, B), tiny())));
  assert_fuses_as("while(|kk)", repeat(2, STEPS(launch(spin, 2, 128, A, B), tiny())));
  assert_fuses_as("while(|kk)",
                  repeat(2, STEPS(launch(spin, 1, 128, A, B), launch(spin, 1, 128, A, C))));
  assert_fuses_as("FkF", tiny(), tiny(), launch(spin, 1, 32, A, C), tiny(), tiny());
}

Test(limits, a_jump_back_from_a_rare_path_is_no_loop) {
  char body[2048];
  char *end = stpcpy(body, "@!%inside bra RARE; BACK:");
  for (int i = 0; i < 40; i++) end = stpcpy(end, "mad.lo.u32 %i, %i, 5, %t;");
  stpcpy(end, "@%inside st.global.u32 [%to], %i; ret; RARE: bra BACK;");
  assert_fuses_as("F", launch((source){.body = body}, 3, 128, A, B), tiny());
}

Test(limits, each_loop_has_a_kernel_of_its_own) {
  assert_fuses_as("kFFk", tiny(), repeat(2, STEPS(tiny())), repeat(2, STEPS(tiny())), tiny());
}

Test(limits, wide_work_is_spread_over_kernels) {
  xlagpu_thunk steps[4];
  for (uint32_t i = 0; i < COUNT(steps); i++) {
    steps[i] = launch_kernel(add_kernel(mix), 8, 128, words(A, 0, 64), words(B, 64 * i, 64));
  }
  cr_assert_str_eq(check_steps(keep_steps(steps, COUNT(steps))), "FF");
}

Test(limits, the_largest_block_compiles_beside_a_greedy_kernel) {
  enum { LIVE = 100 };
  char body[16384];
  FILE *out = fmemopen(body, sizeof body, "w");
  fprintf(out, ".reg .b32 %%v<%d>;", LIVE);
  for (int i = 0; i < LIVE; i++) fprintf(out, "ld.global.u32 %%v%d, [%%from+%d];", i, 4 * i);
  for (int i = LIVE; i--;) fprintf(out, "bar.warp.sync -1; mad.lo.u32 %%i, %%i, 3, %%v%d;", i);
  fputs("st.global.u32 [%to], %i;", out);
  fclose(out);
  assert_fuses_as("F", launch((source){.body = body}, 1, 32, A, B), launch(mix, 1, 1024, B, A));
  cr_assert_not_null(strstr(kit.ptx, ".reqntid 1024,1,1"));
}

Test(limits, a_long_program_leaves_room_for_its_loop) {
  enum { STEP_COUNT = 700 };
  xlagpu_thunk steps[STEP_COUNT] = {tiny()};
  for (size_t i = 1; i < STEP_COUNT; i++) steps[i] = steps[0];
  steps[STEP_COUNT - 1] = repeat(2, STEPS(tiny()));
  const char *plan = check_steps(keep_steps(steps, STEP_COUNT));
  cr_assert(plan[0] == 'F' && strstr(plan, "kF") && !strstr(plan, "while"), "%s", plan);
  cr_assert_lt(kit.fusion.instruction_count, 8300);
}
