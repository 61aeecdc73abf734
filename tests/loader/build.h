/* Making the files that JAX cannot: messages from text, and the containers around them. */
#ifndef XLAGPU_TESTS_LOADER_BUILD_H
#define XLAGPU_TESTS_LOADER_BUILD_H

#include "base/span.h"

/* Everything made here lives until the test's process ends. */
void *test_allocate(size_t size);
__attribute__((format(printf, 1, 2))) const char *text_of(const char *format, ...);
const char *repeat(const char *text, size_t count);
xlagpu_span join(xlagpu_span first, xlagpu_span second);
xlagpu_span varint(uint64_t value);
xlagpu_span sized(xlagpu_span bytes);

/* Encodes a GpuExecutable. A field is `name: 5`, `name: 'text'`, `name: #0aff` or `name { ... }`,
 * with names from proto/, or numbers. */
xlagpu_span encode(const char *text);

/* A Riegeli file with one chunk for each record. `method` is 0, 's', 'b' or 'z'. */
xlagpu_span riegeli(char method, const xlagpu_span *records, size_t count);
/* A split proto of that type whose pieces all merge. */
xlagpu_span split_proto(char method, const char *type, const xlagpu_span *pieces, size_t count);
xlagpu_span compress_with_zstd(xlagpu_span plain);
xlagpu_span compress_with_zlib(xlagpu_span plain);

typedef struct test_file {
  const char *name;
  xlagpu_span contents;
} test_file;

/* The list ends at a NULL name. */
xlagpu_span zip_of(bool deflated, const test_file *members);
/* The path of a new folder that holds the files. It is removed when the test ends. */
const char *folder_of(const test_file *files);
xlagpu_span read_file(const char *path);

#endif
