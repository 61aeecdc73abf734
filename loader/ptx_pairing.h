/* Pairing the files of one compilation with the modules that need PTX, by their kernels' names. */
#ifndef XLAGPU_LOADER_PTX_PAIRING_H
#define XLAGPU_LOADER_PTX_PAIRING_H

#include "loader/loader.h"

typedef struct xlagpu_pairing {
  xlagpu_span *texts;  /* For each module. */
  size_t progress;     /* Larger the closer a failed pairing came. */
  bool is_unconfirmed; /* Some text was only not found to differ. */
} xlagpu_pairing;

/* Succeeds only if every such module has exactly one text that fits. The contents of `trusted`
 * files are not checked. */
XLAGPU_CHECKED xlagpu_error *xlagpu_ptx_pair(xlagpu_loader *loader, const xlagpu_named_text *files,
                                             size_t count, bool trusted, xlagpu_arena *arena,
                                             xlagpu_pairing *out_pairing);

/* Gives the modules their texts: copies, unless they end in a NUL and last as long already. */
XLAGPU_CHECKED xlagpu_error *xlagpu_pairing_apply(xlagpu_loader *loader,
                                                  const xlagpu_pairing *pairing, bool are_kept);
bool xlagpu_pairing_is_applied(const xlagpu_loader *loader, const xlagpu_pairing *pairing);

#endif
