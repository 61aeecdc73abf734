#include "storage.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SMALLEST_MAPPED_FILE = 64 << 10, HUGE_PAGE_SIZE = 2 << 20 };

void exit_out_of_memory(void) {
  fprintf(stderr, "%s: out of host memory\n", program_invocation_short_name);
  exit(EXIT_RUN_FAILED);
}

void *allocate(size_t count, size_t size) {
  void *memory = count && size ? calloc(count, size) : calloc(1, 1);
  if (!memory) exit_out_of_memory();
  return memory;
}

char *format_text(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *text = NULL;
  int length = vasprintf(&text, format, arguments);
  va_end(arguments);
  if (length < 0) exit_out_of_memory();
  return text;
}

storage storage_allocate(size_t size) {
  if (size < HUGE_PAGE_SIZE) return (storage){allocate(size, 1), size, STORAGE_HEAP};
  void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (bytes == MAP_FAILED) exit_out_of_memory();
  /* Faults on small pages would cost more than filling the array. */
  madvise(bytes, size, MADV_HUGEPAGE);
  return (storage){bytes, size, STORAGE_MAPPED};
}

static bool read_contents(int file, size_t size, storage *out_contents) {
  if (size >= SMALLEST_MAPPED_FILE) {
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    if (bytes != MAP_FAILED) *out_contents = (storage){bytes, size, STORAGE_MAPPED};
    return bytes != MAP_FAILED;
  }
  *out_contents = storage_allocate(size);
  ssize_t length = read(file, out_contents->bytes, size);
  out_contents->size = length < 0 ? 0 : length;
  return length >= 0;
}

bool storage_open_file(const char *path, storage *out_contents, struct stat *out_status) {
  *out_contents = (storage){0};
  /* Without O_NONBLOCK, a named pipe would wait for a writer. */
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  bool ok = file >= 0 && fstat(file, out_status) == 0;
  if (ok && !S_ISREG(out_status->st_mode)) {
    ok = FAIL("%s is not a regular file", path);
  } else if (!ok || !read_contents(file, out_status->st_size, out_contents)) {
    ok = FAIL("cannot read %s: %s", path, strerror(errno));
  }
  if (file >= 0) close(file);
  if (!ok) storage_release(out_contents);
  return ok;
}

void storage_release(storage *contents) {
  if (contents->kind == STORAGE_HEAP) free(contents->bytes);
  if (contents->kind == STORAGE_MAPPED) munmap(contents->bytes, contents->size);
  *contents = (storage){0};
}
