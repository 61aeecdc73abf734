#include "device_choice.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "command_line.h"

bool device_choice_parse(const char *device, const char *driver, device_choice *out_choice) {
  *out_choice = (device_choice){.options.driver = driver};
  uint64_t ordinal = 0;
  if (!strcmp(device, "auto")) {
    out_choice->may_emulate = !driver;
  } else if (!strcmp(device, "emulator")) {
    if (driver) return FAIL("--driver cannot go with --device emulator");
    out_choice->options.driver = XLAGPU_EMULATOR;
  } else if (!strncmp(device, "cuda:", 5) && parse_whole_number(device + 5, &ordinal) &&
             ordinal <= INT_MAX) {
    out_choice->options.ordinal = (int)ordinal;
  } else if (strcmp(device, "cuda") != 0) {
    return FAIL("--device takes auto, cuda, cuda:N or emulator, not '%s'", device);
  }
  return true;
}

bool device_choice_open(const device_choice *choice, int compute_capability,
                        xlagpu_device **out_device) {
  /* Set first: a driver may start threads, and --driver may name the emulator. */
  if (compute_capability) {
    char text[16];
    snprintf(text, sizeof text, "%d", compute_capability);
    setenv("XLAGPU_EMULATOR_CAPABILITY", text, /*overwrite=*/0);
  }
  xlagpu_error *error = xlagpu_device_open(&choice->options, out_device);
  if (error && choice->may_emulate && xlagpu_error_status(error) == XLAGPU_UNAVAILABLE) {
    print_message("no GPU, so using the emulator (%s)", xlagpu_error_message(error));
    xlagpu_error_destroy(error);
    error = xlagpu_device_open(&(xlagpu_device_options){.driver = XLAGPU_EMULATOR}, out_device);
  }
  return succeeded(error);
}

bool device_is_emulator(const xlagpu_device *device) {
  return strcasestr(xlagpu_device_describe(device)->name, "emulator");
}
