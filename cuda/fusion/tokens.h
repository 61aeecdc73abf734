/* A cursor over PTX text, with one token in view. */
#ifndef XLAGPU_CUDA_FUSION_TOKENS_H
#define XLAGPU_CUDA_FUSION_TOKENS_H

#include "base/ptx_text.h"

typedef struct xlagpu_tokens {
  xlagpu_span current; /* Empty at the end. */
  xlagpu_span rest;
} xlagpu_tokens;

/* Returns the token that was in view. A word such as `ld.shared::cta.b32` is one token. */
xlagpu_span xlagpu_tokens_next(xlagpu_tokens *tokens);

static inline xlagpu_tokens xlagpu_tokens_of(xlagpu_span text) {
  xlagpu_tokens tokens = {.rest = text};
  xlagpu_tokens_next(&tokens);
  return tokens;
}

/* The first character in view, or 0 at the end. */
static inline int xlagpu_tokens_peek(const xlagpu_tokens *tokens) {
  return tokens->current.size ? tokens->current.data[0] : 0;
}

/* These move on only if they return true. */
static inline bool xlagpu_tokens_accept(xlagpu_tokens *tokens, const char *text) {
  if (!xlagpu_span_equals(tokens->current, xlagpu_span_of(text))) return false;
  xlagpu_tokens_next(tokens);
  return true;
}
/* A decimal integer below 10^9. */
bool xlagpu_tokens_accept_number(xlagpu_tokens *tokens, uint32_t *out_number);

/* Moves to the first token of the next line, for directives that end with theirs. */
void xlagpu_tokens_skip_line(xlagpu_tokens *tokens);
/* Moves from a `{` past its `}`. False if there is none. */
bool xlagpu_tokens_skip_braces(xlagpu_tokens *tokens);

#endif
