/* Runs PTX of the tests' own writing on a small device. */
#ifndef TESTS_PTX_HARNESS_H
#define TESTS_PTX_HARNESS_H

#include <criterion/criterion.h>
#include <stdio.h>

#include "emulator/ptx/ptx.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { BUFFER_WORDS = 4096, CAPABILITY = 100 };

/* The buffer straddles a multiple of 4 GiB, so its addresses differ in their high words. */
#define BUFFER_ADDRESS (((uint64_t)1 << 45) - 64)

typedef struct test_device {
  union {
    uint32_t words[BUFFER_WORDS];
    uint64_t longs[BUFFER_WORDS / 2];
  };
  uint8_t written[BUFFER_WORDS * 4];
  bool tracks_writes;
  uint64_t conditional_handle;
  uint32_t conditional_value;
  ptx_region variables[8];
  ptx_report report;
} test_device;

/* A module's text as it is being written. */
typedef struct source {
  FILE *file;
  char *text;
  size_t size;
} source;

void source_open(source *module, const char *target);
/* Starts the kernel k<index>, whose body the caller writes and closes. It has these registers:
 * base (the buffer), thread and block (indices in x), own (the address of word `thread`), and for
 * scratch r0..r31, w0..w31 (64 bits), h0..h3 (16 bits) and p0..p3. */
void source_add_kernel(source *module, size_t index);
/* Checks the text with ptxas, if there is one, then parses and links it. */
ptx_module *source_load(source *module, int capability, test_device *device);
void unload(ptx_module *module, test_device *device);

/* False if ptxas is installed and its verdict on `text` is not `is_valid`. */
bool ptxas_agrees(const char *text, bool is_valid);

ptx_status run_shaped(const ptx_module *module, size_t index, ptx_launch launch,
                      test_device *device);
ptx_status run(const ptx_module *module, size_t index, uint32_t blocks, uint32_t threads,
               test_device *device);

#endif
