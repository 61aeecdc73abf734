/* Rewrites one kernel, function or table in a single pass. Whatever it does not know, it refuses:
 * each function here then returns false or NULL. */
#ifndef XLAGPU_CUDA_FUSION_TRANSLATION_H
#define XLAGPU_CUDA_FUSION_TRANSLATION_H

#include "cuda/fusion/flow.h"
#include "cuda/fusion/sources.h"
#include "cuda/fusion/tokens.h"

xlagpu_code *xlagpu_translate_kernel(xlagpu_sources *sources, uint32_t module,
                                     const xlagpu_item *item, const uint32_t block[3]);

/* The rest is shared by translation.c, declarations.c and instructions.c. */

typedef enum xlagpu_symbol_kind {
  XLAGPU_SYMBOL_REGISTER,
  XLAGPU_SYMBOL_LABEL,
  XLAGPU_SYMBOL_VARIABLE, /* A function's local memory, or a parameter of a function or a call. */
  XLAGPU_SYMBOL_DEPOT,    /* A kernel's local memory. */
  XLAGPU_SYMBOL_KERNEL_PARAMETER,
  XLAGPU_SYMBOL_STATIC_SHARED,
  XLAGPU_SYMBOL_DYNAMIC_SHARED,
  XLAGPU_SYMBOL_ITEM,
} xlagpu_symbol_kind;

typedef struct xlagpu_symbol {
  xlagpu_symbol_kind kind;
  xlagpu_span name;
  /* A register's number, or the first of a range. A label's instruction, or XLAGPU_NO_INDEX.
   * A parameter's index. An offset in shared memory. An item's number. */
  uint32_t value;
  uint32_t size;  /* Of a register or a kernel parameter. */
  uint32_t count; /* Of a range such as %r<9>. */
} xlagpu_symbol;

enum { XLAGPU_RANGE_LIMIT = 16 };

typedef struct xlagpu_translation {
  xlagpu_sources *sources;
  uint32_t module, depth;
  const uint32_t *block; /* NULL outside a kernel. */
  uint32_t threads;      /* In that block. */
  xlagpu_tokens tokens;
  FILE *out;
  xlagpu_code code;
  xlagpu_arena scratch;
  xlagpu_table names;
  uint32_t symbol_count, range_count, register_count, operand_count, flow_count;
  xlagpu_symbol *symbols, ranges[XLAGPU_RANGE_LIMIT];
  xlagpu_instruction *instructions; /* flow_count of them. */
  uint32_t *operands;
} xlagpu_translation;

/* Makes room for one more element in a scratch array. */
#define XLAGPU_TRANSLATION_GROW(state, array, count) \
  ((array) = xlagpu_sources_check(                   \
       (state)->sources, xlagpu_arena_grow(&(state)->scratch, array, count, sizeof *(array))))

static inline void xlagpu_translation_write(xlagpu_translation *state, xlagpu_span text) {
  fwrite_unlocked(text.data, 1, text.size, state->out);
}

/* Adds a symbol, or finds the same one from a sibling scope. Valid until the next is added. */
xlagpu_symbol *xlagpu_translation_add(xlagpu_translation *state, xlagpu_symbol symbol);
/* Finds a name in the routine, or else in its module. */
bool xlagpu_translation_find(xlagpu_translation *state, xlagpu_span name,
                             xlagpu_symbol *out_symbol);
/* Writes the new name of a register, label, variable or item. */
void xlagpu_translation_write_name(xlagpu_translation *state, const xlagpu_symbol *symbol);

/* Each takes what it names from the tokens. A declaration stops ahead of its ";", "," or ")". */
bool xlagpu_translate_declaration(xlagpu_translation *state);
bool xlagpu_translate_kernel_parameter(xlagpu_translation *state, uint32_t index);
bool xlagpu_translate_table(xlagpu_translation *state, uint32_t number);
bool xlagpu_translate_instruction(xlagpu_translation *state);

/* Adds the symbol of a function, a table or a shared variable that the module defines. */
bool xlagpu_translation_import(xlagpu_translation *state, xlagpu_item *item);

#endif
