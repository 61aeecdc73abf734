/* Just enough reading of PTX to tell whose it is. */
#ifndef XLAGPU_LOADER_PTX_TEXT_H
#define XLAGPU_LOADER_PTX_TEXT_H

#include "loader/span.h"

/* A token is a word, such as `.entry`, `add.rn.f32` or `0f3F800000`, a string, or one other
 * character. Comments are skipped. */
bool xlagpu_ptx_take_token(xlagpu_span *rest, xlagpu_span *out_token);

#define XLAGPU_TOKEN_IS(token, literal) xlagpu_span_equals(token, XLAGPU_SPAN(literal))

/* Moves past the next token that equals `wanted`. */
bool xlagpu_ptx_skip_past(xlagpu_span *rest, xlagpu_span wanted);

/* The decimal number at the start of `text`, or 0. */
uint64_t xlagpu_ptx_number(xlagpu_span text);

/* The number in the text's `.target sm_N`, or 0. */
int xlagpu_ptx_architecture(xlagpu_span text);

typedef struct xlagpu_ptx_entry {
  xlagpu_span name;
  xlagpu_span header; /* Parameters and directives. */
  xlagpu_span body;   /* Empty if the text ends before the body does. */
} xlagpu_ptx_entry;

/* Takes the next kernel that the text defines. */
bool xlagpu_ptx_take_entry(xlagpu_span *rest, xlagpu_ptx_entry *out_entry);

#endif
