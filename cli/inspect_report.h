/* What xlagpu-inspect prints. */
#ifndef CLI_INSPECT_REPORT_H
#define CLI_INSPECT_REPORT_H

#include "xlagpu/xlagpu.h"

void print_executable(const xlagpu_executable *executable);
void print_executable_as_json(const xlagpu_executable *executable);
void print_device_as_json(const xlagpu_device_info *info);

#endif
