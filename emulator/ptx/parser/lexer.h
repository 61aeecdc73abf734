/* Splits PTX text into tokens. */
#ifndef EMULATOR_PTX_PARSER_LEXER_H
#define EMULATOR_PTX_PARSER_LEXER_H

#include <stdbool.h>
#include <stdint.h>

typedef enum ptx_token_kind {
  PTX_TOKEN_END,
  PTX_TOKEN_NAME,
  PTX_TOKEN_DOTTED, /* A directive or a modifier. Its text leaves out the dot. */
  PTX_TOKEN_NUMBER,
  PTX_TOKEN_STRING,
  PTX_TOKEN_MARK, /* Any other character. */
} ptx_token_kind;

typedef struct ptx_token {
  const char *text;
  uint32_t length;
  ptx_token_kind kind;
} ptx_token;

/* The first token at or after `text`. */
ptx_token ptx_token_scan(const char *text);

static inline bool ptx_token_is(ptx_token token, const char *text) {
  for (uint32_t i = 0; i < token.length; i++)
    if (token.text[i] != text[i]) return false;
  return !text[token.length];
}

/* The token's place among `choices`, which are separated by spaces, or -1. */
int ptx_token_choice(ptx_token token, const char *choices);

#endif
