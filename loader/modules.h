/* Device code, and the kernels in it. A module is added only when a kernel needs it. */
#ifndef XLAGPU_LOADER_MODULES_H
#define XLAGPU_LOADER_MODULES_H

#include "loader/loader.h"

/* Finds or adds the module of a kernel that carries its own code: a cubin or PTX. */
XLAGPU_CHECKED xlagpu_error *xlagpu_module_of_code(xlagpu_loader *loader, xlagpu_span code,
                                                   bool is_ptx, uint32_t *out_module);

/* Finds or adds the module of the executable's `binary` and `asm_text`. */
XLAGPU_CHECKED xlagpu_error *xlagpu_module_main(xlagpu_loader *loader, uint32_t *out_module);

/* Finds or adds a kernel. `label` is the annotation of the thunk that launches it. */
XLAGPU_CHECKED xlagpu_error *xlagpu_module_kernel(xlagpu_loader *loader, uint32_t module,
                                                  const char *name, const char *label,
                                                  uint32_t *out_kernel);

#endif
