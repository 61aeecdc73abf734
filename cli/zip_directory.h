/* Finds the members of a zip archive in memory, so that stored ones can be used in place. Debian's
 * minizip 1.1 misreads the zip64 fields that NumPy writes from 2 GiB on, and libzip only copies. */
#ifndef CLI_ZIP_DIRECTORY_H
#define CLI_ZIP_DIRECTORY_H

#include "storage.h"

enum { ZIP_STORED = 0, ZIP_DEFLATED = 8 };

/* Points into the archive. */
typedef struct zip_member {
  const char *name;
  size_t name_length;
  const unsigned char *data;
  uint64_t stored_size;
  uint64_t size;
  uint32_t checksum;
  unsigned method;
  bool encrypted;
} zip_member;

typedef struct zip_directory {
  const storage *archive;
  uint64_t next; /* The offset of the next entry. */
  uint64_t end;
} zip_directory;

bool zip_has_magic(const storage *contents);

/* Both give false, silently, for a damaged archive. Read while `next < end`. */
bool zip_directory_open(zip_directory *directory, const storage *archive);
bool zip_directory_read(zip_directory *directory, zip_member *out_member);

#endif
