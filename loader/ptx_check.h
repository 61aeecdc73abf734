/* Whether PTX is what a kernel was compiled from. A mismatch is an XLAGPU_INVALID_ARGUMENT. */
#ifndef XLAGPU_LOADER_PTX_CHECK_H
#define XLAGPU_LOADER_PTX_CHECK_H

#include "base/ptx_text.h"
#include "loader/loader.h"

/* Compares the target, parameters and block shape with those that the cubin records. */
XLAGPU_CHECKED xlagpu_error *xlagpu_ptx_check_interface(const xlagpu_loader *loader,
                                                        uint32_t kernel, xlagpu_span text,
                                                        const xlagpu_ptx_entry *entry);

/* Checks what a fusion's kernel computes: by its fingerprint, or else against its machine code.
 * Only the first confirms it. */
XLAGPU_CHECKED xlagpu_error *xlagpu_ptx_check_code(xlagpu_loader *loader, uint32_t kernel,
                                                   xlagpu_span text, const xlagpu_ptx_entry *entry,
                                                   bool *out_confirmed);

/* ---- ptx_origin.c ---- */

/* Compares the optimized HLO of a dump folder with the executable's. */
XLAGPU_CHECKED xlagpu_error *xlagpu_check_dumped_hlo(xlagpu_loader *loader, xlagpu_span text);

/* Compares the HLO in a comment of the PTX with the fusion, if there is such a comment. */
XLAGPU_CHECKED xlagpu_error *xlagpu_ptx_check_fingerprint(xlagpu_loader *loader, xlagpu_span text,
                                                          const Xlagpu__HloComputation *fusion,
                                                          bool *out_checked);

/* ---- Against machine code. The compilers rewrite much, so these act only on a difference that no
 * rewriting explains. ---- */

enum { XLAGPU_SASS_SIZE = 16 }; /* Of an instruction, from sm_70 on. */

/* What an arithmetic instruction's sources are. An immediate lies in bytes 4 to 7. */
enum { XLAGPU_SASS_REGISTERS = 1, XLAGPU_SASS_IMMEDIATE_ADDEND = 2, XLAGPU_SASS_IMMEDIATE = 4 };

static inline unsigned xlagpu_sass_form(const uint8_t *sass) { return sass[1] >> 1 & 7; }

typedef struct xlagpu_code_pair {
  xlagpu_span ptx;  /* The kernel's body. */
  xlagpu_span sass; /* Its machine code. */
  xlagpu_span cubin;
  const Xlagpu__HloComputation *fusion; /* What XLA made it from. */
  xlagpu_table known; /* The PTX's labels, and its registers that are set to a number. */
  bool has_loop;
  bool is_foldable; /* Some result is known when compiling, so ptxas may drop any of the code. */
} xlagpu_code_pair;

/* Whether any instruction has one of these opcodes, which spaces separate. */
bool xlagpu_fusion_has(const Xlagpu__HloComputation *fusion, const char *opcodes);

XLAGPU_CHECKED xlagpu_error *xlagpu_ptx_check_arithmetic(const xlagpu_code_pair *code);
XLAGPU_CHECKED xlagpu_error *xlagpu_ptx_check_constants(const xlagpu_code_pair *code,
                                                        xlagpu_arena *arena);

#endif
