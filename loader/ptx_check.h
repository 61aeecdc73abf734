/* Whether PTX is what a kernel was compiled from. A mismatch is an XLAGPU_INVALID_ARGUMENT. */
#ifndef XLAGPU_LOADER_PTX_CHECK_H
#define XLAGPU_LOADER_PTX_CHECK_H

#include "loader/loader.h"
#include "loader/ptx_text.h"

/* Compares the target, parameters and block shape with those that the cubin records. */
XLAGPU_CHECKED xlagpu_error *xlagpu_ptx_check_interface(const xlagpu_loader *loader,
                                                        uint32_t kernel, xlagpu_span text,
                                                        const xlagpu_ptx_entry *entry);

#endif
