/* The names of a routine, and the directives that declare them. */
#include <sys/param.h>

#include "cuda/fusion/translation.h"

enum { REGISTER_LIMIT = 1 << 16, LOCAL_LIMIT = 512, TABLE_LIMIT = 4096, ELEMENT_LIMIT = 1 << 20 };

typedef struct variable {
  xlagpu_span type, name;
  uint32_t alignment, element_size, count;
  bool is_array;
} variable;

static bool is_name(xlagpu_span token) {
  return token.size &&
         strchr("%$_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ", token.data[0]);
}

xlagpu_symbol *xlagpu_translation_add(xlagpu_translation *state, xlagpu_symbol symbol) {
  if (!is_name(symbol.name)) return NULL;
  size_t *index =
      xlagpu_sources_check(state->sources, xlagpu_table_slot(&state->names, symbol.name));
  if (!index) return NULL;
  if (*index != XLAGPU_ABSENT) {
    xlagpu_symbol *known = &state->symbols[*index];
    bool may_repeat = symbol.kind <= XLAGPU_SYMBOL_VARIABLE;
    return may_repeat && known->kind == symbol.kind && known->size == symbol.size ? known : NULL;
  }
  if (!XLAGPU_TRANSLATION_GROW(state, state->symbols, state->symbol_count)) return NULL;
  if (symbol.kind == XLAGPU_SYMBOL_REGISTER) symbol.value = state->register_count++;
  if (symbol.kind == XLAGPU_SYMBOL_VARIABLE) symbol.value = state->symbol_count;
  *index = state->symbol_count++;
  state->symbols[*index] = symbol;
  return &state->symbols[*index];
}

static bool find_in_ranges(const xlagpu_translation *state, xlagpu_span name,
                           xlagpu_symbol *out_symbol) {
  xlagpu_span stem = name;
  while (stem.size && (unsigned)(stem.data[stem.size - 1] - '0') < 10) stem.size--;
  xlagpu_span digits = xlagpu_span_after(name, stem.size);
  if (!digits.size || digits.size > 6 || (digits.size > 1 && digits.data[0] == '0')) return false;
  uint32_t number = xlagpu_span_number(digits);
  for (uint32_t i = 0; i < state->range_count; i++) {
    const xlagpu_symbol *range = &state->ranges[i];
    if (number >= range->count || !xlagpu_span_equals(range->name, stem)) continue;
    *out_symbol = (xlagpu_symbol){XLAGPU_SYMBOL_REGISTER, name, range->value + number, range->size,
                                  .count = i + 1};
    return true;
  }
  return false;
}

bool xlagpu_translation_find(xlagpu_translation *state, xlagpu_span name,
                             xlagpu_symbol *out_symbol) {
  if (find_in_ranges(state, name, out_symbol)) return true;
  size_t index = xlagpu_table_get(&state->names, name);
  if (index == XLAGPU_ABSENT) {
    xlagpu_item *item = xlagpu_sources_find(state->sources, state->module, name);
    if (!item || !xlagpu_translation_import(state, item)) return false;
    index = state->symbol_count - 1;
  }
  *out_symbol = state->symbols[index];
  return true;
}

/* A register that was found in range i has the count i + 1. Range 0 is %a, range 1 %b and so on. */
void xlagpu_translation_write_name(xlagpu_translation *state, const xlagpu_symbol *symbol) {
  char text[16], *start = text + sizeof text;
  uint32_t number = symbol->value - (symbol->count ? state->ranges[symbol->count - 1].value : 0);
  do {
    *--start = (char)('0' + number % 10);
  } while (number /= 10);
  if (symbol->kind == XLAGPU_SYMBOL_REGISTER) {
    *--start = (char)(symbol->count ? 'a' + symbol->count - 1 : 'z');
    *--start = '%';
  } else {
    static const char *const prefixes[] = {[XLAGPU_SYMBOL_LABEL] = "label",
                                           [XLAGPU_SYMBOL_VARIABLE] = "variable",
                                           [XLAGPU_SYMBOL_DEPOT] = "depot",
                                           [XLAGPU_SYMBOL_ITEM] = "item"};
    fputs_unlocked(prefixes[symbol->kind], state->out);
  }
  fwrite_unlocked(start, 1, text + sizeof text - start, state->out);
}

static uint32_t size_of(xlagpu_span type) {
  static const char *const types[] = {".b8 .u8 .s8 .pred", ".b16 .u16 .s16 .f16",
                                      ".b32 .u32 .s32 .f32 .f16x2", ".b64 .u64 .s64 .f64"};
  for (uint32_t i = 0; i < 4; i++) {
    if (xlagpu_is_among(type, types[i])) return 1 << i;
  }
  return 0;
}

static bool add_range(xlagpu_translation *state, xlagpu_symbol range) {
  /* No name may stand for two registers, so that the flow of values is as it seems. */
  bool ends_in_digit = (unsigned)(range.name.data[range.name.size - 1] - '0') < 10;
  if (!is_name(range.name) || ends_in_digit || state->range_count == XLAGPU_RANGE_LIMIT ||
      range.count + state->register_count > REGISTER_LIMIT) {
    return false;
  }
  for (uint32_t i = 0; i < state->range_count; i++) {
    if (xlagpu_span_equals(state->ranges[i].name, range.name)) return false;
  }
  for (uint32_t i = 0; i < state->symbol_count; i++) {
    if (state->symbols[i].kind == XLAGPU_SYMBOL_REGISTER &&
        xlagpu_span_starts_with(state->symbols[i].name, range.name)) {
      return false;
    }
  }
  fprintf(state->out, "%%%c<%u>", 'a' + state->range_count, range.count);
  range.value = state->register_count;
  state->register_count += range.count;
  state->ranges[state->range_count++] = range;
  return true;
}

static bool add_register(xlagpu_translation *state, xlagpu_symbol symbol) {
  xlagpu_symbol hidden;
  const xlagpu_symbol *added =
      find_in_ranges(state, symbol.name, &hidden) ? NULL : xlagpu_translation_add(state, symbol);
  if (added) xlagpu_translation_write_name(state, added);
  return added;
}

/* registers = type name ( "<" count ">" )? ( "," ... )* */
static bool translate_registers(xlagpu_translation *state) {
  xlagpu_tokens *tokens = &state->tokens;
  xlagpu_span type = xlagpu_tokens_next(tokens);
  if (!size_of(type)) return false;
  fprintf(state->out, ".reg %.*s ", (int)type.size, type.data);
  for (;; fputs(", ", state->out)) {
    xlagpu_symbol symbol = {XLAGPU_SYMBOL_REGISTER, xlagpu_tokens_next(tokens),
                            .size = size_of(type)};
    bool is_added = xlagpu_tokens_accept(tokens, "<")
                        ? xlagpu_tokens_accept_number(tokens, &symbol.count) &&
                              xlagpu_tokens_accept(tokens, ">") && add_range(state, symbol)
                        : add_register(state, symbol);
    if (!is_added || !xlagpu_tokens_accept(tokens, ",")) return is_added;
  }
}

/* variable = ( ".align" number )? type pointer-attributes? name ( "[" number? "]" )? */
static bool take_variable(xlagpu_tokens *tokens, variable *out) {
  *out = (variable){.count = 1};
  if (xlagpu_tokens_accept(tokens, ".align")) xlagpu_tokens_accept_number(tokens, &out->alignment);
  out->type = xlagpu_tokens_next(tokens);
  out->element_size = size_of(out->type);
  out->alignment = MAX(out->alignment, out->element_size);
  if (xlagpu_tokens_accept(tokens, ".ptr")) {
    xlagpu_tokens_accept(tokens, ".global");
    if (xlagpu_tokens_accept(tokens, ".align")) xlagpu_tokens_next(tokens);
  }
  out->name = xlagpu_tokens_next(tokens);
  out->is_array = xlagpu_tokens_accept(tokens, "[");
  if (out->is_array) {
    if (!xlagpu_tokens_accept_number(tokens, &out->count)) out->count = 0;
    if (!xlagpu_tokens_accept(tokens, "]")) return false;
  }
  return out->element_size && out->count <= ELEMENT_LIMIT &&
         out->alignment <= XLAGPU_SHARED_ALIGNMENT;
}

static void write_variable(xlagpu_translation *state, xlagpu_span space, const variable *declared,
                           const xlagpu_symbol *symbol) {
  fprintf(state->out, "%.*s ", (int)space.size, space.data);
  if (declared->is_array || declared->alignment > declared->element_size) {
    fprintf(state->out, ".align %u ", declared->alignment);
  }
  fprintf(state->out, "%.*s ", (int)declared->type.size, declared->type.data);
  xlagpu_translation_write_name(state, symbol);
  if (declared->is_array) fprintf(state->out, "[%u]", declared->count);
}

static bool add_shared(xlagpu_translation *state, const variable *declared, bool is_dynamic) {
  xlagpu_code *code = &state->code;
  xlagpu_symbol symbol = {XLAGPU_SYMBOL_DYNAMIC_SHARED, .name = declared->name};
  if (!is_dynamic) {
    symbol.kind = XLAGPU_SYMBOL_STATIC_SHARED;
    symbol.value = roundup(code->static_shared_size, declared->alignment);
    code->static_shared_size = symbol.value + declared->count * declared->element_size;
  }
  code->has_shared = true;
  return state->block && code->static_shared_size <= XLAGPU_STATIC_SHARED_LIMIT &&
         xlagpu_translation_add(state, symbol);
}

/* All steps use one depot, since the driver sets local memory aside for every thread that the GPU
 * could hold. */
static bool add_depot(xlagpu_translation *state, const variable *declared) {
  return declared->count && declared->alignment <= XLAGPU_LOCAL_ALIGNMENT &&
         xlagpu_translation_add(state,
                                (xlagpu_symbol){XLAGPU_SYMBOL_DEPOT, .name = declared->name});
}

bool xlagpu_translate_declaration(xlagpu_translation *state) {
  bool is_external = xlagpu_tokens_accept(&state->tokens, ".extern");
  xlagpu_span space = xlagpu_tokens_next(&state->tokens);
  if (XLAGPU_SPAN_IS(space, ".reg")) return translate_registers(state);
  variable declared;
  if (!take_variable(&state->tokens, &declared)) return false;
  if (XLAGPU_SPAN_IS(space, ".shared")) return add_shared(state, &declared, is_external);
  if (XLAGPU_SPAN_IS(space, ".local")) {
    if (state->code.local_size) return false;
    state->code.local_size = declared.count * declared.element_size;
    if (state->code.local_size > LOCAL_LIMIT) return false;
    if (state->block) return add_depot(state, &declared);
  } else if (!XLAGPU_SPAN_IS(space, ".param")) {
    return false;
  }
  const xlagpu_symbol *symbol =
      xlagpu_translation_add(state, (xlagpu_symbol){XLAGPU_SYMBOL_VARIABLE, .name = declared.name});
  if (symbol) write_variable(state, space, &declared, symbol);
  return symbol && declared.count;
}

bool xlagpu_translate_kernel_parameter(xlagpu_translation *state, uint32_t index) {
  variable declared;
  return xlagpu_tokens_accept(&state->tokens, ".param") &&
         take_variable(&state->tokens, &declared) &&
         xlagpu_translation_add(
             state, (xlagpu_symbol){XLAGPU_SYMBOL_KERNEL_PARAMETER, declared.name, index,
                                    .size = declared.count * declared.element_size});
}

/* table = space variable "=" "{" number ( "," number )* "}" */
bool xlagpu_translate_table(xlagpu_translation *state, uint32_t number) {
  xlagpu_tokens *tokens = &state->tokens;
  xlagpu_span space = xlagpu_tokens_next(tokens);
  variable declared;
  if (!take_variable(tokens, &declared) || !declared.count || declared.count > TABLE_LIMIT ||
      !xlagpu_tokens_accept(tokens, "=") || !xlagpu_tokens_accept(tokens, "{")) {
    return false;
  }
  write_variable(state, space, &declared, &(xlagpu_symbol){XLAGPU_SYMBOL_ITEM, .value = number});
  fputs(" = {", state->out);
  while (tokens->current.size && strchr("0123456789-,", xlagpu_tokens_peek(tokens))) {
    xlagpu_translation_write(state, xlagpu_tokens_next(tokens));
  }
  fputs("};\n", state->out);
  return xlagpu_tokens_accept(tokens, "}");
}
