/* A zip archive in memory. */
#ifndef XLAGPU_LOADER_ZIP_H
#define XLAGPU_LOADER_ZIP_H

#include <minizip/unzip.h>

#include "loader/storage.h"

typedef struct xlagpu_zip_member {
  const char *name;
  unz64_file_pos position;
} xlagpu_zip_member;

/* Must stay where it is while open. */
typedef struct xlagpu_zip {
  xlagpu_span archive;
  uint64_t cursor;
  unzFile file;
  xlagpu_zip_member *members;
  size_t member_count;
} xlagpu_zip;

/* Lists the members in `arena`. Close the archive even if this fails. */
XLAGPU_CHECKED xlagpu_error *xlagpu_zip_open(xlagpu_zip *zip, xlagpu_span archive,
                                             xlagpu_arena *arena);
/* Verifies the checksum. A stored member is not copied. */
XLAGPU_CHECKED xlagpu_error *xlagpu_zip_read(xlagpu_zip *zip, const xlagpu_zip_member *member,
                                             xlagpu_storage *storage, xlagpu_span *out_contents);
void xlagpu_zip_close(xlagpu_zip *zip);

#endif
