/* Stands in for the emulator's controls in test-device, which runs on any driver. A test that
 * depends on one of them skips. */
#include "tests/runtime/support.h"

static void skip(void) { cr_skip_test("needs the emulator"); }

void xlagpu_emulator_set_seed(uint64_t seed) { (void)seed; }
void xlagpu_emulator_check_initialisation(bool enabled) { (void)enabled; }

size_t xlagpu_emulator_live_objects(void) { return 0; }

void xlagpu_emulator_set_driver_version(int version) {
  (void)version;
  skip();
}

size_t xlagpu_emulator_allocated_bytes(void) {
  skip();
  return 0;
}
