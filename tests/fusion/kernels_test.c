/* What changes for a kernel when it shares a launch. */
#include <string.h>

#include "tests/fusion/kit.h"

/* A loop of the kernel and a step that spreads its results over other threads. */
static xlagpu_thunk loop_of(xlagpu_thunk step) {
  return repeat(3, STEPS(step, launch(rotate, 2, 128, B, A)));
}

static void assert_fused(source text, uint32_t blocks, uint32_t threads) {
  assert_fuses_as("F", loop_of(launch(text, blocks, threads, A, B)));
}

static void assert_refused(source text, uint32_t blocks, uint32_t threads) {
  assert_fuses_as("while(|kk)", loop_of(launch(text, blocks, threads, A, B)));
}

#define BODY(text) ((source){.body = (text)})
#define STORE "@%inside st.global.u32 [%to], %x;"
#define SHUFFLE "shfl.sync.bfly.b32 %x, %t, 1, 31, -1;" STORE

Test(kernels, read_only_loads_become_plain) {
  assert_fused(rotate, 1, 256);
  cr_assert_null(strstr(kit.ptx, ".nc"));
  assert_refused(BODY("ldu.global.u32 %x, [%in];" STORE), 1, 32);
}

Test(kernels, blocks_of_any_size_and_number) {
  static const uint32_t shapes[][2] = {{1, 1}, {1, 33}, {5, 7}, {3, 100}, {40, 6}, {2, 1024}};
  for (size_t i = 0; i < COUNT(shapes); i++) assert_fused(mix, shapes[i][0], shapes[i][1]);
}

Test(kernels, three_dimensions) {
  xlagpu_thunk step = launch(
      BODY("mov.u32 %x, %ctaid.z; mov.u32 %y, %nctaid.y; mov.u32 %i, %ctaid.y; mad.lo.u32 %i, %x, "
           "%y, %i;"
           "mov.u32 %y, %nctaid.x; mov.u32 %x, %ctaid.x; mad.lo.u32 %i, %i, %y, %x;"
           "mov.u32 %y, %ntid.z; mov.u32 %x, %tid.z; mad.lo.u32 %i, %i, %y, %x;"
           "mov.u32 %y, %ntid.y; mov.u32 %x, %tid.y; mad.lo.u32 %i, %i, %y, %x;"
           "mad.lo.u32 %i, %i, %n, %t; mad.wide.u32 %to, %i, 4, %out; ld.global.u32 %x, [%to];"
           "mov.u32 %y, %laneid; mad.lo.u32 %x, %x, 3, %y; st.global.u32 [%to], %x;"),
      2, 3, A, B);
  step.launch.grid[1] = step.launch.block[2] = 3;
  step.launch.grid[2] = step.launch.block[1] = 2;
  assert_fuses_as("F", loop_of(step));
}

Test(kernels, barriers_are_each_blocks_own) {
  assert_fused(reverse, 1, 8);
  assert_fused(reverse, 4, 32);
  assert_fused(reverse, 4, 64);
  assert_fused(reverse, 3, 256); /* In turns. */
  assert_fuses_as("F", loop_of(launch(reverse, 2, 96, A, B)));
  assert_fuses_as("F", launch(reverse, 2, 96, A, B), launch(reverse_dynamic, 3, 64, A, C));
}

Test(kernels, barriers_that_cannot_be_kept) {
  assert_refused(reverse, 1, 40);
  assert_refused(reverse_dynamic, 16, 64); /* There are 16 numbers, and one is ours. */
  assert_refused(BODY("bar.sync 1, 64;"), 1, 64);
  assert_refused(BODY("bar.red.popc.u32 %x, 0, %inside;" STORE), 1, 64);
}

Test(kernels, dynamic_shared_memory) {
  assert_fused(reverse_dynamic, 4, 64);
  xlagpu_thunk greedy = launch(reverse_dynamic, 2, 64, A, B);
  greedy.launch.shared_bytes = 23 * 1024; /* With their static kilobyte, they fill the 48 KB. */
  assert_fuses_as("F", loop_of(greedy));
  greedy.launch.shared_bytes++;
  assert_fuses_as("while(|kk)", loop_of(greedy));
}

Test(kernels, returns_ahead_of_a_barrier) {
  assert_refused(BODY("setp.ge.u32 %p, %t, 32; @%p ret; bar.sync 0;"), 1, 64);
  assert_refused(BODY("@!%inside bra END; bar.sync 0; END:"), 3, 96);
  assert_fused(BODY("mov.u32 %x, %ctaid.x; setp.eq.u32 %p, %x, 1; @%p ret; bar.sync 0;" STORE), 3,
               64);
  assert_fused(BODY("mov.u32 %x, 0; AGAIN: bar.sync 0; add.u32 %x, %x, 1;"
                    "setp.lt.u32 %p, %x, 3; @%p bra AGAIN;" STORE),
               1, 64);
}

Test(kernels, paths_that_meet_again_out_of_line) {
  assert_fused(BODY("@!%inside bra RARE; BACK: bar.sync 0;" SHUFFLE "ret; RARE: bra BACK;"), 3, 96);
  assert_refused(BODY("@!%inside bra RARE; bar.sync 0; BACK:" SHUFFLE "ret; RARE: bra BACK;"), 3,
                 96);
  assert_refused(BODY("@!%inside bra RARE; BACK: bar.sync 0; ret;"
                      "RARE: setp.lt.u32 %p, %t, 64; @%p bra BACK;"),
                 3, 96);
}

/* Each is uniform at first sight, but depends on the path that the thread took. */
Test(kernels, values_that_remember_a_branch) {
  assert_refused(BODY("mov.u32 %x, 0; setp.lt.u32 %p, %t, 32; @%p bra OVER; mov.u32 %x, 1; OVER:"
                      "setp.eq.u32 %q, %x, 1; @%q ret; bar.sync 0;"),
                 1, 64);
  assert_refused(BODY("mov.u32 %x, 0; AGAIN: add.u32 %x, %x, 1; setp.le.u32 %p, %x, %t;"
                      "@%p bra AGAIN; setp.gt.u32 %q, %x, 32; @%q ret; bar.sync 0;"),
                 1, 64);
  assert_refused(BODY("mov.u32 %x, 0; AGAIN: setp.ge.u32 %p, %x, 32; @%p ret; bar.sync 0;"
                      "add.u32 %x, %x, %t; add.u32 %x, %x, 31; bra AGAIN;"),
                 1, 64);
}

Test(kernels, shuffles_in_whole_and_partial_warps) {
  assert_fused(swap_pairs, 3, 64);
  assert_fused(swap_pairs, 5, 4);
  assert_fused(swap_pairs, 2, 40);
  assert_refused(BODY("activemask.b32 %x;" STORE), 1, 32);
  assert_refused(BODY("mov.u32 %y, -1; shfl.sync.bfly.b32 %x, %t, 1, 31, %y;" STORE), 1, 8);
}

Test(kernels, returns_ahead_of_a_shuffle) {
  assert_fused(BODY("setp.gt.u32 %p, %t, 31; @%p ret;" SHUFFLE), 1, 128);
  assert_fused(BODY("shr.u32 %y, %t, 5; setp.eq.u32 %p, %y, 2; @%p ret;" SHUFFLE), 1, 128);
  assert_refused(BODY("setp.gt.u32 %p, %t, 33; @%p ret;" SHUFFLE), 1, 128);
  assert_refused(BODY("and.b32 %y, %t, 48; setp.ne.u32 %p, %y, 0; @%p ret;" SHUFFLE), 1, 128);
}

#define LOOK_UP(values)                                                                        \
  (source) {                                                                                   \
    .body =                                                                                    \
        ".local .align 4 .b8 depot[16]; mov.u64 %a, depot; ld.global.u32 %x, [%from];"         \
        "st.local.u32 [%a+4], %x; { .param .b32 argument; .param .b32 result;"                 \
        "st.param.b32 [argument], %x; call.uni (result), pick, (argument); ld.param.b32 %y, "  \
        "[result];"                                                                            \
        "} ld.local.u32 %x, [depot+4]; add.u32 %x, %x, %y;" STORE,                             \
    .module =                                                                                  \
        ".global .align 4 .u32 table[2] = {" values                                            \
        "};"                                                                                   \
        ".func (.param .b32 picked) pick(.param .b32 key) { .reg .b32 %r<2>; .reg .b64 %a;"    \
        "ld.param.b32 %r0, [key]; and.b32 %r0, %r0, 1; mov.u64 %a, table;"                     \
        "mad.wide.u32 %a, %r0, 4, %a; ld.global.nc.u32 %r1, [%a]; st.param.b32 [picked], %r1;" \
        "ret; }"                                                                               \
  }

Test(kernels, functions_tables_and_depots_of_one_name) {
  assert_fuses_as("F", repeat(3, STEPS(launch(LOOK_UP("11, 22"), 1, 64, A, B),
                                       launch(LOOK_UP("300, -4"), 2, 64, B, A))));
  cr_assert_null(strstr(strstr(kit.ptx, ".local .align") + 1, ".local .align"));
}

Test(kernels, variables_that_may_change) {
  static const char body[] =
      "ld.global.u32 %x, [state]; add.u32 %x, %x, 1; st.global.u32 [state], %x;" STORE;
  assert_refused((source){.body = body, .module = ".visible .global .u32 state[1] = {5};"}, 1, 1);
  xlagpu_thunk step =
      launch((source){.body = body, .module = ".global .u32 state[1] = {5};"}, 1, 1, A, B);
  kit.modules[step.launch.kernel].has_state = true;
  assert_fuses_as("while(|kk)", loop_of(step));
}

#define ON_FLOAT(text) BODY("cvt.rn.f32.u32 %f, %i;" text "mov.b32 %x, %f;" STORE)

Test(kernels, floats_must_name_their_rounding) {
  assert_fused(ON_FLOAT("mul.rn.f32 %f, %f, 0f3DCCCCCD; add.rn.f32 %f, %f, %f;"), 1, 32);
  assert_refused(ON_FLOAT("mul.f32 %f, %f, 0f3DCCCCCD;"), 1, 32);
  assert_refused(ON_FLOAT("sub.ftz.f32 %f, %f, 0f3DCCCCCD;"), 1, 32);
}

Test(kernels, one_thread_needs_no_barrier_unless_it_uses_floats) {
  assert_fuses_as("F", repeat(3, STEPS(launch(mix, 1, 1, A, B), launch(mix, 1, 1, B, A))));
  cr_assert(kit.first_fused.block[0] == 1 && !strstr(kit.ptx, ".sync"));
  assert_fuses_as("F", repeat(3, STEPS(launch(ON_FLOAT("ex2.approx.f32 %f, %f;"), 1, 1, A, B))));
  cr_assert(kit.first_fused.block[0] == 32 && strstr(kit.ptx, "bar.warp.sync"));
}

Test(kernels, atomics_whose_order_shows) {
  static const source exchange = {.body = "atom.global.exch.b32 %x, [%to], %i;"};
  assert_fused(BODY("red.global.add.u32 [%out], %i;"), 3, 64);
  assert_fused(exchange, 1, 32);
  assert_refused(exchange, 1, 64);
}

Test(kernels, special_registers_that_tell_of_the_launch) {
  assert_refused(BODY("mov.u32 %x, %dynamic_smem_size;" STORE), 1, 32);
  assert_refused(BODY("mov.u32 %x, %warpid;"), 1, 32);
}

Test(kernels, parameters_are_loaded_whole_or_not_at_all) {
  assert_refused(BODY("ld.param.u32 %x, [in+4]; and.b32 %x, %x, 0;" STORE), 1, 32);
  assert_refused(BODY("ld.param.u8 %x, [count];" STORE), 1, 32);
}

Test(kernels, programmatic_launches_and_clusters) {
  kit.header = ".version 8.8\n.target sm_90a";
  xlagpu_thunk step = launch(BODY("griddepcontrol.wait; ld.global.u32 %x, [%from]; "
                                  "griddepcontrol.launch_dependents;" STORE),
                             2, 64, A, B);
  step.launch.programmatic = true;
  assert_fuses_as("F", loop_of(step));
  cr_assert(!strstr(kit.ptx, "griddepcontrol") && !kit.first_fused.programmatic);
  step.launch.cluster[0] = 2;
  step.launch.cluster[1] = step.launch.cluster[2] = 1;
  assert_fuses_as("while(|kk)", loop_of(step));
}

#define CLUSTER_BARRIER "barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;"
#define IN_CLUSTER(text) \
  ((source){.body = (text), .bounds = ".explicitcluster .reqnctapercluster 4, 1, 1"})

Test(kernels, a_cluster_that_is_the_whole_grid) {
  kit.header = ".version 8.8\n.target sm_90a";
  source exchange =
      IN_CLUSTER("@%inside ld.global.u32 %x, [%from];" STORE CLUSTER_BARRIER
                 "xor.b32 %y, %i, 255; mad.wide.u32 %a, %y, 4, %out; @%inside ld.global.u32 %x, "
                 "[%a];" CLUSTER_BARRIER "mov.u32 %y, %cluster_ctaid.x; add.u32 %x, %x, %y;" STORE);
  assert_fused(exchange, 4, 64);
  assert_fused(exchange, 4, 256);
  assert_fused(IN_CLUSTER("mov.u32 %x, %ctaid.x; setp.eq.u32 %p, %x, 1; @%p bra OVER; bar.sync 0; "
                          "OVER:" CLUSTER_BARRIER STORE),
               4, 64);
  assert_refused(exchange, 4, 512);
  assert_refused(IN_CLUSTER(CLUSTER_BARRIER), 8, 32);
  assert_refused(
      IN_CLUSTER("mov.u32 %x, %ctaid.x; setp.eq.u32 %p, %x, 1; @%p ret;" CLUSTER_BARRIER), 4, 32);
}

Test(kernels, the_module_loads_on_old_drivers_and_new_gpus) {
  xlagpu_emulator_set_capability(100);
  kit.header = ".version 8.8\n.target sm_90a";
  assert_fused(mix, 1, 32);
  cr_assert_not_null(strstr(kit.ptx, ".version 8.4\n.target sm_90\n"));
}

Test(kernels, no_name_or_comment_is_carried_over) {
  xlagpu_thunk step = launch(BODY(".reg .b32 %secret<2>, secret; /* secret */ bra secret_label;"
                                  "secret_label: mov.u32 secret, 1; mov.u32 %secret1, secret;"
                                  "// secret }\n add.u32 %x, %secret1, %i;" STORE),
                             1, 32, A, B);
  step.annotation = "secret\n}";
  assert_fuses_as("F", loop_of(step));
  cr_assert(!strstr(kit.ptx, "secret") && !strstr(kit.ptx, "step"));
}
