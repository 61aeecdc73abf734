/* Copies between pageable host memory and a device. */
#ifndef XLAGPU_RUNTIME_TRANSFER_H
#define XLAGPU_RUNTIME_TRANSFER_H

#include "xlagpu/xlagpu.h"

typedef struct xlagpu_segment {
  uint64_t address;
  void *host; /* Only read by an upload. */
  size_t size;
} xlagpu_segment;

/* Pinned buffers and their streams, which one transfer at a time uses. NULL until it is needed. */
typedef struct xlagpu_staging xlagpu_staging;

/* Copies the segments after the work in `stream`. The host memory is in use until that stream has
 * been synchronised. The device has been entered. */
XLAGPU_CHECKED xlagpu_error *xlagpu_transfer(const xlagpu_device *device, xlagpu_staging **staging,
                                             const xlagpu_segment *segments, size_t count,
                                             bool is_upload, void *stream);

/* For a transfer that will not recur. Waits for the stream. */
XLAGPU_CHECKED xlagpu_error *xlagpu_transfer_once(const xlagpu_device *device,
                                                  const xlagpu_segment *segments, size_t count,
                                                  bool is_upload, void *stream);

void xlagpu_staging_destroy(xlagpu_staging *staging, const xlagpu_device *device);

#endif
