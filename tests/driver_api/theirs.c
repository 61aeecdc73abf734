#include <criterion/criterion.h>

#ifdef HAS_CUDA_HEADER
/* Makes cuda.h declare each symbol under its own name, older versions too. */
#define __CUDA_API_VERSION_INTERNAL /* NOLINT(bugprone-reserved-identifier) */
#include <cuda.h>
#endif

#if CUDA_VERSION >= 13000
#include "driver_api/functions.h"
#include "driver_api/host_functions.h"
#include "tests/driver_api/facts.h"

Test(driver_api, constants_and_layouts_match) {
  static const fact theirs[] = {
#include "declared.inc"
  };
  const fact *ours = our_facts();
  cr_assert_gt(sizeof theirs / sizeof *theirs, 300, "types.h was not read in full");
  for (size_t i = 0; i < sizeof theirs / sizeof *theirs; i++) {
    cr_expect_eq(ours[i].value, theirs[i].value, "%s is %zu, and %zu in cuda.h", ours[i].name,
                 ours[i].value, theirs[i].value);
  }
}

#define EXPANDED_TEXT(name) #name
#define PROTOTYPE(symbol, parameters) \
  {#symbol, EXPANDED_TEXT(symbol), _Generic(&symbol, CUresult(*) parameters : 1, default : 0)},

Test(driver_api, prototypes_match) {
  static const struct {
    const char *symbol, *their_symbol;
    bool has_same_type;
  } prototypes[] = {DRIVER_API_STREAM_FUNCTIONS(PROTOTYPE) DRIVER_API_GRAPH_FUNCTIONS(PROTOTYPE)
                        DRIVER_API_HOST_FUNCTIONS(PROTOTYPE)};
  for (size_t i = 0; i < sizeof prototypes / sizeof *prototypes; i++) {
    cr_expect_str_eq(prototypes[i].symbol, prototypes[i].their_symbol);
    cr_expect(prototypes[i].has_same_type, "%s has another type in cuda.h", prototypes[i].symbol);
  }
}
#else
Test(driver_api, declarations_match) { cr_skip_test("no cuda.h of CUDA 13 or later was found"); }
#endif
