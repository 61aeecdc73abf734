/* xlagpu's export file: a zip archive of the executable, its PTX and a manifest. */
#ifndef XLAGPU_LOADER_EXPORT_H
#define XLAGPU_LOADER_EXPORT_H

#include "loader/loader.h"

/* Fills in the loader's `export`, and finds the executable. */
XLAGPU_CHECKED xlagpu_error *xlagpu_export_open(xlagpu_loader *loader, xlagpu_span archive,
                                                xlagpu_span *out_executable);

#endif
