/* A CUDA driver that reports one H100, runs nothing and counts its calls, so that what is left to
 * measure is the runtime above it. Work is over when the call that asks for it returns. */
#ifndef BENCH_NULL_DRIVER_NULL_DRIVER_H
#define BENCH_NULL_DRIVER_NULL_DRIVER_H

#include <stdatomic.h>

#include "driver_api/types.h"

#define NULL_DRIVER_API __attribute__((visibility("default")))

typedef enum null_driver_kind {
  NULL_DRIVER_KERNELS,
  NULL_DRIVER_GRAPHS,
  NULL_DRIVER_UPDATES,
  NULL_DRIVER_COPIES,
  NULL_DRIVER_WAITS,
  NULL_DRIVER_OTHER,
  NULL_DRIVER_KIND_COUNT,
} null_driver_kind;

NULL_DRIVER_API extern atomic_ulong null_driver_calls[NULL_DRIVER_KIND_COUNT];

/* An atomic addition would cost more than the rest of a call. Counts are exact on one core. */
static inline CUresult null_driver_count(null_driver_kind kind) {
  atomic_ulong *calls = &null_driver_calls[kind];
  unsigned long before = atomic_load_explicit(calls, memory_order_relaxed);
  atomic_store_explicit(calls, before + 1, memory_order_relaxed);
  return CUDA_SUCCESS;
}

/* Never NULL, and never the same twice. */
void *null_driver_new_handle(void);

/* An entry point declares only as many of its parameters as it reads, which the C calling
 * conventions of Linux allow. */
#define NULL_DRIVER_FUNCTION(name, ...)       \
  NULL_DRIVER_API CUresult name(__VA_ARGS__); \
  CUresult name(__VA_ARGS__)

#define NULL_DRIVER_DOES_NOTHING(kind, name) \
  NULL_DRIVER_FUNCTION(name, void) { return null_driver_count(NULL_DRIVER_##kind); }

#define NULL_DRIVER_ANSWERS(name, type, value)   \
  NULL_DRIVER_FUNCTION(name, type *out) {        \
    *out = (value);                              \
    return null_driver_count(NULL_DRIVER_OTHER); \
  }

#define NULL_DRIVER_CREATES(name) NULL_DRIVER_ANSWERS(name, void *, null_driver_new_handle())

#endif
