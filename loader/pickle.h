/* Pickles are scanned, never run. */
#ifndef XLAGPU_LOADER_PICKLE_H
#define XLAGPU_LOADER_PICKLE_H

#include "base/span.h"
#include "loader/failure.h"

/* Finds the one bytes object that holds an executable, or a further pickle around one. */
XLAGPU_CHECKED xlagpu_error *xlagpu_pickle_find_executable(xlagpu_span pickle,
                                                           xlagpu_span *out_payload);

#endif
