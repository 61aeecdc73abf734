/* An executable and its arrays, from the folder that suite/workload.py writes. */
#ifndef BENCH_HARNESS_WORKLOAD_H
#define BENCH_HARNESS_WORKLOAD_H

#include <stddef.h>
#include <stdint.h>

enum { RANK_LIMIT = 8, NOT_DONATED = -1 };

typedef struct workload_array {
  char type[32]; /* As NumPy names it. */
  long donor;    /* The input that an output overwrites, or NOT_DONATED. */
  size_t size, rank;
  int64_t dimensions[RANK_LIMIT];
  void *data; /* On the host. */
} workload_array;

typedef struct workload {
  const char *path;
  size_t pjrt_offset, pjrt_size; /* The part of the file that PJRT takes. */
  size_t input_count, output_count;
  workload_array *inputs, *outputs;
} workload;

/* The harness exits at any failure, and leaves its memory to the system. */
workload workload_read(const char *folder);
void workload_write_outputs(const workload *work, const char *path);
void *allocate(size_t count, size_t size);

#endif
