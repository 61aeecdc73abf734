#include "driver_api/types.h"
#include "tests/driver_api/facts.h"

const fact *our_facts(void) {
  static const fact facts[] = {
#include "declared.inc"
      {NULL, 0}};
  return facts;
}
