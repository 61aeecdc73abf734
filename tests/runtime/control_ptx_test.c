#include <criterion/criterion.h>
#include <stdlib.h>

Test(ptx, ptxas_accepts_ours) {
#ifdef PTXAS
  cr_assert_eq(system(PTXAS " -o /dev/null -arch sm_80 ../cuda/control.ptx"), 0);
  cr_assert_eq(system(PTXAS " -o /dev/null -arch sm_90 ../cuda/control.ptx"), 0);
  cr_assert_eq(system(PTXAS " -o /dev/null -arch sm_90 runtime/mix.ptx"), 0);
#else
  cr_skip_test("ptxas is not installed");
#endif
}
