/* Zip archives in memory, whose stored members are used in place. Debian's minizip misreads the
 * zip64 fields that Python writes from 2 GiB on, and libzip only copies. */
#ifndef XLAGPU_BASE_ZIP_H
#define XLAGPU_BASE_ZIP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { XLAGPU_ZIP_STORED = 0, XLAGPU_ZIP_DEFLATED = 8 };

/* Points into the archive. */
typedef struct xlagpu_zip_entry {
  const char *name;
  size_t name_length;
  const unsigned char *data;
  uint64_t stored_size;
  uint64_t size;
  uint32_t checksum;
  unsigned method;
  bool encrypted;
} xlagpu_zip_entry;

typedef struct xlagpu_zip_directory {
  const unsigned char *bytes; /* The whole archive. */
  size_t size;
  uint64_t next, end; /* Offsets of the entries that are left. */
} xlagpu_zip_directory;

bool xlagpu_zip_has_magic(const void *bytes, size_t size);

/* Both give false for a damaged archive. Read while `next < end`. */
bool xlagpu_zip_directory_open(xlagpu_zip_directory *directory, const void *bytes,
                               size_t archive_size);
bool xlagpu_zip_directory_read(xlagpu_zip_directory *directory, xlagpu_zip_entry *out_member);

/* Inflates the first `size` bytes of a member. False if it has fewer, or memory runs out. */
bool xlagpu_zip_inflate(const xlagpu_zip_entry *member, void *to, size_t size);

bool xlagpu_zip_checksum_matches(const xlagpu_zip_entry *member, const void *contents);

#endif
