/* Loops that XLA compiled. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/fusion/kit.h"

static void check_runs_in_one_kernel(const char *folder, const char *target) {
  session plain = load_case(folder, target), fused = load_case(folder, target);
  start_session(&plain, STREAM);
  cr_assert_not_null(strstr(describe_fusion(plain.program), "while"), "%s", folder);
  assert_ok(run_on_host(&plain));
  start_session(&fused, FUSED);
  const char *plan = describe_fusion(fused.program);
  cr_assert(strchr(plan, 'F') && !strchr(plan, '('), "%s/%s is %s", folder, target, plan);
  check_with_ptxas();
  assert_ok(run_on_host(&fused));
  for (size_t i = 0; i < plain.signature->output_count; i++) {
    cr_assert_arr_eq(fused.outputs[i].data, plain.outputs[i].data, plain.outputs[i].size, "%s/%s",
                     folder, target);
  }
  xlagpu_call_destroy(plain.call);
  xlagpu_program_destroy(plain.program);
  plain.call = NULL;
  plain.program = NULL;
  close_session(&fused);
  close_session(&plain);
}

Test(programs, fixture_loops_run_in_one_kernel) {
  static const char *const folders[] = {
      "fixtures/counted_loop", "fixtures/while_loop",     "fixtures/scan",
      "fixtures/nested_loops", "fixtures/switch_in_scan", "fixtures/jax-0.8.2",
      "fixtures/jax-0.9.2",    "fixtures/jax-0.11.2",     "fixtures/jax-0.12.2"};
  for (size_t i = 0; i < COUNT(folders); i++) check_runs_in_one_kernel(folders[i], ".");
}

Test(programs, corpus_loops_run_in_one_kernel) {
  static const char *const names[] = {"ode_rk4", "while_collatz", "scan_recurrence",
                                      "conjugate_gradient"};
  static const char *const targets[] = {"sm80-jax0.10.2", "sm90-jax0.10.2", "sm90-jax0.9.2"};
  const char *corpus = getenv("XLAGPU_CORPUS");
  if (!corpus) cr_skip_test("XLAGPU_CORPUS does not name the corpus");
  for (size_t i = 0; i < COUNT(names) * COUNT(targets); i++) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/cases/%s", corpus, names[i / COUNT(targets)]);
    check_runs_in_one_kernel(folder, targets[i % COUNT(targets)]);
  }
}
