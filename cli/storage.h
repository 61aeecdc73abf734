/* Host memory and the contents of files. Running out of memory ends the command. */
#ifndef CLI_STORAGE_H
#define CLI_STORAGE_H

#include <string.h>
#include <sys/stat.h>

#include "message.h"

_Noreturn void exit_out_of_memory(void);

/* Zeroed, and never NULL. The caller frees the results of these two. */
__attribute__((returns_nonnull)) void *allocate(size_t count, size_t size);
__attribute__((returns_nonnull)) PRINTF_LIKE(1) char *format_text(const char *format, ...);

typedef enum storage_kind { STORAGE_BORROWED, STORAGE_HEAP, STORAGE_MAPPED } storage_kind;

typedef struct storage {
  unsigned char *bytes;
  size_t size;
  storage_kind kind;
} storage;

storage storage_allocate(size_t size);

/* Maps a large file and reads a small one. The bytes must not be written. */
bool storage_open_file(const char *path, storage *out_contents, struct stat *out_status);

void storage_release(storage *contents);

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "array files are read in place");

static inline uint64_t read_little_endian(const unsigned char *bytes, size_t size) {
  uint64_t value = 0;
  memcpy(&value, bytes, size);
  return value;
}

#endif
