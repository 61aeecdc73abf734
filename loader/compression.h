/* Whole files compressed with zstd, zlib or gzip, as JAX's compilation cache keeps its entries. */
#ifndef XLAGPU_LOADER_COMPRESSION_H
#define XLAGPU_LOADER_COMPRESSION_H

#include "loader/identify.h"
#include "loader/storage.h"

/* The result is what follows a cache entry's compile time, if it has one. */
XLAGPU_CHECKED xlagpu_error *xlagpu_decompress(xlagpu_format format, xlagpu_span packed,
                                               xlagpu_storage *storage, xlagpu_span *out_payload);

#endif
