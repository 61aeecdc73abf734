/* Names and their scopes. */
#include <search.h>
#include <stdlib.h>

#include "emulator/ptx/parser/parser.h"

/* What a name means in the innermost scope that declares it. */
typedef struct ptx_binding {
  ptx_token name;
  bool is_range;
  ptx_symbol *symbol;
} binding;

static int compare_bindings(const void *left_pointer, const void *right_pointer) {
  const binding *left = left_pointer, *right = right_pointer;
  if (left->is_range != right->is_range) return left->is_range - right->is_range;
  if (left->name.length != right->name.length)
    return left->name.length < right->name.length ? -1 : 1;
  return memcmp(left->name.text, right->name.text, left->name.length);
}

static binding *find_binding(ptx_parser *parser, ptx_token name, bool is_range) {
  binding **found = tfind(&(binding){name, is_range, NULL}, &parser->bindings, compare_bindings);
  return found ? *found : NULL;
}

ptx_symbol *ptx_declare(ptx_parser *parser, ptx_token name, bool is_range, ptx_symbol symbol) {
  symbol.binding = find_binding(parser, name, is_range);
  if (!symbol.binding) {
    symbol.binding = PTX_NEW(parser, &parser->scratch, binding, 1);
    *symbol.binding = (binding){name, is_range, NULL};
    ptx_obtain(parser, tsearch(symbol.binding, &parser->bindings, compare_bindings));
  }
  symbol.depth = parser->depth;
  symbol.previous = parser->last_symbol;
  symbol.shadowed = symbol.binding->symbol;
  if (symbol.shadowed && symbol.shadowed->depth == symbol.depth)
    ptx_fail_at(parser, "second definition of", name);
  ptx_symbol *declared = PTX_NEW(parser, &parser->scratch, ptx_symbol, 1);
  *declared = symbol;
  return parser->last_symbol = symbol.binding->symbol = declared;
}

static ptx_symbol *find_range(ptx_parser *parser, ptx_token name, uint32_t *out_index) {
  ptx_token stem = name;
  while (stem.text[stem.length - 1] >= '0' && stem.text[stem.length - 1] <= '9') stem.length--;
  if (stem.length == name.length || name.length - stem.length > 9) return NULL;
  *out_index = strtoul(name.text + stem.length, NULL, 10);
  const binding *found = find_binding(parser, stem, true);
  ptx_symbol *range = found ? found->symbol : NULL;
  while (range && *out_index >= range->size) range = range->shadowed;
  return range;
}

ptx_symbol *ptx_find_symbol(ptx_parser *parser, ptx_token name, uint32_t *out_range_index) {
  uint32_t index = 0;
  ptx_symbol *symbol = find_range(parser, name, &index);
  if (!symbol || symbol->depth != parser->depth) {
    const binding *found = find_binding(parser, name, false);
    if (found && (!symbol || found->symbol->depth > symbol->depth)) {
      symbol = found->symbol;
      index = 0;
    }
  }
  if (out_range_index) *out_range_index = index;
  return symbol;
}

void ptx_open_scope(ptx_parser *parser) {
  if (++parser->depth > PTX_MAXIMUM_NESTING)
    ptx_fail(parser, "blocks nest more than %d deep", PTX_MAXIMUM_NESTING);
}

void ptx_close_scope(ptx_parser *parser) {
  while (parser->last_symbol && parser->last_symbol->depth == parser->depth) {
    const ptx_symbol *symbol = parser->last_symbol;
    symbol->binding->symbol = symbol->shadowed;
    if (!symbol->shadowed) tdelete(symbol->binding, &parser->bindings, compare_bindings);
    parser->last_symbol = symbol->previous;
  }
  parser->depth--;
}
