/* Lines of HLO as XLA prints it, and how they compare with the embedded HLO. */
#ifndef XLAGPU_LOADER_HLO_TEXT_H
#define XLAGPU_LOADER_HLO_TEXT_H

#include "loader/hlo.h"

typedef struct xlagpu_hlo_line {
  size_t indent;
  bool is_root;
  xlagpu_span name, opcode, arguments, attributes;
} xlagpu_hlo_line;

/* False if the line is no instruction. */
bool xlagpu_hlo_line_parse(xlagpu_span text, xlagpu_hlo_line *out_line);

/* Compares the opcode, and any scalar value, parameter number or direction of comparison. */
XLAGPU_CHECKED xlagpu_error *xlagpu_hlo_line_check(xlagpu_loader *loader,
                                                   const xlagpu_hlo_line *line,
                                                   const Xlagpu__HloInstruction *instruction);

XLAGPU_MAKES_ERROR xlagpu_error *xlagpu_hlo_line_differs(const xlagpu_hlo_line *line);

#endif
