/* Loading in tests. Whatever loads is checked against the promises of runtime/executable.h. */
#ifndef XLAGPU_TESTS_LOADER_SUPPORT_H
#define XLAGPU_TESTS_LOADER_SUPPORT_H

#include <criterion/criterion.h>

#include "runtime/executable.h"
#include "tests/loader/build.h"

#define TARGET \
  "gpu_compute_capability { cuda_compute_capability { major: 9 feature_extension: 2 } } 14 {} "
#define SLICE(allocation, offset, size) "{ 3: " #allocation " 1: " #offset " 2: " #size " }"
#define FLOATS(count) "{ element_type: 11 dimensions: " #count " }"
#define ONE "{ x: 1 y: 1 z: 1 }"
#define ONE_THREAD "block_dims { coordinates " ONE " } thread_dims { coordinates " ONE " } "
#define KERNEL(code)                                                                         \
  "custom_kernel_thunk { custom_kernel { " ONE_THREAD "kernel_spec { kernel_name: 'k' " code \
  " } } }"
#define ONE_THREAD_LAUNCH                               \
  "launch_dimensions { block_counts { coordinates " ONE \
  " } thread_counts_per_block { coordinates " ONE " } } "

/* The allocations of program(), each of 64 bytes. */
enum { INPUT, OUTPUT, TEMPORARY, CONSTANT };

/* An executable with one input and one output, and these further fields. */
xlagpu_span program(const char *fields);
/* The same, with one thunk that has these fields. */
xlagpu_span program_of_thunk(const char *fields);
/* The plain GpuExecutableProto inside a fixture from JAX 0.9.2 to 0.10.2. */
xlagpu_span bare_fixture(const char *name);

void check_invariants(const xlagpu_executable *executable);

/* The results live until the test's process ends. */
const xlagpu_executable *load_with(xlagpu_span file, xlagpu_load_options options);
const xlagpu_executable *load(xlagpu_span file);
const xlagpu_executable *load_path(const char *path, const char *ptx_directory);
const xlagpu_executable *load_fixture(const char *name);

/* Checks an error's status and a part of its message, and destroys it. */
void expect_error(xlagpu_error *error, xlagpu_status status, const char *part);
void expect_failure(xlagpu_span file, xlagpu_status status, const char *part);

#endif
