/* The loop nests of tests/runtime, with kernels of every shape in place of their plain one. */
#include <string.h>

#include "tests/fusion/kit.h"

enum { NESTS = 120, COMPILED_NESTS = 4, PLAIN_KERNEL = 0, FIRST_OF_OURS = 2 };

static const source *const sources[] = {&mix, &swap_pairs, &reverse, &reverse_dynamic, &rotate};

static void vary_launch(xlagpu_thunk *step, uint64_t *random) {
  static const uint32_t sizes[] = {2, 6, 32, 32, 40, 64, 96, 256};
  xlagpu_slice out = step->launch.buffers[0].slice, in = step->launch.buffers[1].slice;
  bool is_in_place = in.allocation == out.allocation;
  uint32_t kernel = FIRST_OF_OURS + random_below(random, COUNT(sources) - is_in_place);
  uint32_t threads = sizes[random_below(random, COUNT(sizes))];
  uint32_t blocks = (out.size / 4 + threads - 1) / threads + random_below(random, 2);
  *step = launch_kernel(kernel, blocks, threads, in, out);
}

static void vary(xlagpu_sequence steps, uint64_t *random) {
  for (size_t i = 0; i < steps.count; i++) {
    xlagpu_thunk *step = (xlagpu_thunk *)&steps.thunks[i];
    if (step->kind == XLAGPU_THUNK_LAUNCH && step->launch.kernel == PLAIN_KERNEL) {
      vary_launch(step, random);
    } else if (step->kind == XLAGPU_THUNK_WHILE) {
      vary(step->loop.condition, random);
      vary(step->loop.body, random);
    } else if (step->kind == XLAGPU_THUNK_CONDITIONAL) {
      for (uint32_t j = 0; j < step->conditional.branch_count; j++) {
        vary(step->conditional.branches[j], random);
      }
    }
  }
}

Test(random_nests, fused_graph_and_stream_results_are_identical) {
  uint64_t saved = 0, fused = 0, split = 0;
  for (uint64_t seed = 0; seed < NESTS; seed++) {
    const xlagpu_executable *drawn = draw_executable(&kit.arena, 1000 + seed);
    for (kit.kernel_count = 0; kit.kernel_count < FIRST_OF_OURS; kit.kernel_count++) {
      kit.modules[kit.kernel_count] = drawn->modules[0];
      kit.kernels[kit.kernel_count] = drawn->kernels[kit.kernel_count];
    }
    for (size_t i = 0; i < COUNT(sources); i++) add_kernel(*sources[i]);
    vary(drawn->thunks, &(uint64_t){(seed + 1) * 0x2545f4914f6cdd1d});
    const char *plan = check_steps(drawn->thunks);
    if (seed < COMPILED_NESTS) check_with_ptxas();
    saved += kit.fusion.saved_launches;
    fused += kit.fusion.ptx != NULL;
    split += strstr(plan, "|F") != NULL;
    xlagpu_arena_release(&kit.arena);
  }
  cr_assert(saved > 10 * NESTS && fused > NESTS / 2 && split > NESTS / 8, "%d %d %d", (int)saved,
            (int)fused, (int)split);
}
