#ifndef CLI_BENCHMARK_H
#define CLI_BENCHMARK_H

#include "array.h"

double monotonic_seconds(void);

/* A program that is ready to run, and the seconds that getting there took. */
typedef struct loaded_program {
  xlagpu_executable *executable;
  xlagpu_device *device;
  xlagpu_program *program;
  xlagpu_call *call;
  double executable_seconds;
  double device_seconds;
  double program_seconds;
} loaded_program;

/* Times the first call, then warm calls for about a second, and prints the figures. */
bool run_benchmark(const loaded_program *loaded, const host_array *inputs, bool json);

#endif
