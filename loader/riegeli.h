/* Riegeli record files, in which XLA splits a large message. */
#ifndef XLAGPU_LOADER_RIEGELI_H
#define XLAGPU_LOADER_RIEGELI_H

#include "loader/storage.h"

#define XLAGPU_RIEGELI_MAGIC "\x83\xaf\x70\xd1\x0d\x88\x4a\x3f"

typedef struct xlagpu_records {
  xlagpu_span *items;
  size_t count;
} xlagpu_records;

/* Verifies every checksum. The list goes in `arena` and the records in `storage`; `file` is
 * discarded on the way. */
XLAGPU_CHECKED xlagpu_error *xlagpu_riegeli_read(xlagpu_span file, xlagpu_storage *storage,
                                                 xlagpu_arena *arena, xlagpu_records *out_records);

#endif
