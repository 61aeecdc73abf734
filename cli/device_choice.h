/* The --device and --driver options. */
#ifndef CLI_DEVICE_CHOICE_H
#define CLI_DEVICE_CHOICE_H

#include "xlagpu/xlagpu.h"

typedef struct device_choice {
  xlagpu_device_options options;
  bool may_emulate; /* If there is no driver or no GPU. */
} device_choice;

/* `driver` may be NULL. */
bool device_choice_parse(const char *device, const char *driver, device_choice *out_choice);

/* An emulator imitates `compute_capability`, unless that is 0 or the user has picked one. */
bool device_choice_open(const device_choice *choice, int compute_capability,
                        xlagpu_device **out_device);

bool device_is_emulator(const xlagpu_device *device);

#endif
