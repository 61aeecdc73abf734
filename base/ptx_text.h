/* Just enough reading of PTX to tell whose it is. */
#ifndef XLAGPU_BASE_PTX_TEXT_H
#define XLAGPU_BASE_PTX_TEXT_H

#include "base/span.h"

/* A token is a word, such as `.entry`, `add.rn.f32` or `0f3F800000`, a string, or one other
 * character. Comments are skipped. */
bool xlagpu_ptx_take_token(xlagpu_span *rest, xlagpu_span *out_token);

/* Moves past the next token that equals `wanted`. */
bool xlagpu_ptx_skip_past(xlagpu_span *rest, xlagpu_span wanted);

/* The number in the text's `.target sm_N`, or 0. */
int xlagpu_ptx_architecture(xlagpu_span text);

typedef struct xlagpu_ptx_entry {
  xlagpu_span name;
  xlagpu_span header; /* Parameters and directives. */
  xlagpu_span body;   /* Empty if the text ends before the body does. */
} xlagpu_ptx_entry;

/* Takes the next kernel that the text defines. */
bool xlagpu_ptx_take_entry(xlagpu_span *rest, xlagpu_ptx_entry *out_entry);

typedef struct xlagpu_ptx_instruction {
  xlagpu_span label;    /* Empty if it has none. */
  xlagpu_span opcode;   /* With its modifiers, as in `add.rn.f32`. */
  xlagpu_span name;     /* Without them. */
  xlagpu_span operands; /* Up to the semicolon. */
} xlagpu_ptx_instruction;

/* Takes the next instruction of a body, passing over guards and directives. */
bool xlagpu_ptx_take_instruction(xlagpu_span *rest, xlagpu_ptx_instruction *out_instruction);

static inline bool xlagpu_ptx_has_modifier(const xlagpu_ptx_instruction *instruction,
                                           const char *modifier) {
  return xlagpu_span_find(instruction->opcode, xlagpu_span_of(modifier));
}

typedef struct xlagpu_ptx_immediate {
  uint64_t bits;
  unsigned float_size; /* 4 or 8; 0 if it is written as an integer. */
} xlagpu_ptx_immediate;

/* Of either sign. */
static inline bool xlagpu_ptx_is_zero(xlagpu_ptx_immediate number) {
  return !(number.bits << (number.float_size == 8 ? 1 : 33));
}

/* Whether a float is 0, infinite or a power of two. */
static inline bool xlagpu_ptx_is_round(xlagpu_ptx_immediate number) {
  return !(number.bits << (number.float_size == 8 ? 12 : 41));
}

/* Takes the next number among operands, leaving out the offsets in addresses. */
bool xlagpu_ptx_take_immediate(xlagpu_span *rest, xlagpu_ptx_immediate *out_immediate);

#endif
