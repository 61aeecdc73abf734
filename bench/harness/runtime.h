/* What main.c measures. runtime_xlagpu.c and runtime_xla.c each define it, in a program of their
 * own, and run one workload for the life of the process. */
#ifndef BENCH_HARNESS_RUNTIME_H
#define BENCH_HARNESS_RUNTIME_H

#include <stdbool.h>

#include "bench/harness/workload.h"

typedef struct runtime_options {
  const char *library; /* xlagpu's driver, or XLA's plugin. */
  bool is_for_warm_calls;
} runtime_options;

/* A copy of the inputs on the device, and the outputs of the last call with them. */
typedef struct buffer_set buffer_set;

void runtime_open(const workload *chosen, const runtime_options *options);
/* From the workload's inputs on the host to its outputs on the host. */
void runtime_run_host_arrays(void);
buffer_set *runtime_create_set(void);
/* Runs and waits. An output takes the place of the input that was donated to it. */
void runtime_run_set(buffer_set *set);
/* Comes before each run of a set, and is not timed. NULL if outputs are simply overwritten. */
extern void (*const runtime_free_outputs)(buffer_set *set);

#endif
