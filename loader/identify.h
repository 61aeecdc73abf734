/* Telling what a file is by its content. */
#ifndef XLAGPU_LOADER_IDENTIFY_H
#define XLAGPU_LOADER_IDENTIFY_H

#include "base/span.h"
#include "loader/failure.h"

typedef enum xlagpu_format {
  XLAGPU_FORMAT_OTHER,
  XLAGPU_FORMAT_ZIP,
  XLAGPU_FORMAT_ZSTD,
  XLAGPU_FORMAT_ZLIB, /* Or gzip. */
  XLAGPU_FORMAT_PICKLE,
  XLAGPU_FORMAT_IFRT,
  XLAGPU_FORMAT_RIEGELI,
  XLAGPU_FORMAT_EXECUTABLE_AND_OPTIONS,
  XLAGPU_FORMAT_GPU_EXECUTABLE,
  XLAGPU_FORMAT_LEGACY_GPU_EXECUTABLE,
  XLAGPU_FORMAT_CPU_EXECUTABLE,
} xlagpu_format;

xlagpu_format xlagpu_identify(xlagpu_span bytes);

/* Whether these first bytes, some thousands at least, could begin an executable. */
bool xlagpu_could_begin_executable(xlagpu_span head);

/* Says what bytes of XLAGPU_FORMAT_OTHER are instead. */
XLAGPU_MAKES_ERROR xlagpu_error *xlagpu_explain_other(xlagpu_span bytes);

#endif
