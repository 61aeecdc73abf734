/* Declarations of registers, variables and parameters. */
#include "emulator/ptx/parser/parser.h"

enum { MAXIMUM_RANK = 8, MAXIMUM_ALIGNMENT = 1 << 16, MAXIMUM_WINDOW_SIZE = 1 << 20 };
#define MAXIMUM_VARIABLE_SIZE ((size_t)1 << 40)

/* A vector counts as one more dimension. */
typedef struct shape {
  size_t rank, dimensions[MAXIMUM_RANK + 1];
} shape;

static size_t parse_alignment(ptx_parser *parser) {
  size_t alignment = ptx_parse_count(parser, MAXIMUM_ALIGNMENT);
  if (!alignment || alignment & (alignment - 1)) ptx_fail(parser, "alignment is no power of two");
  return alignment;
}

static ptx_type parse_type(ptx_parser *parser, ptx_type_set more) {
  ptx_token token = ptx_expect_token(parser, PTX_TOKEN_DOTTED);
  ptx_type type = ptx_token_type(token);
  if (!ptx_is_in(type, PTX_MEMORY_TYPES | PTX_SET(F16) | PTX_SET(F16X2) | more))
    ptx_fail_at(parser, "unsupported type", token);
  return type;
}

/* element = (".align" count)? (".v2" | ".v4")? type */
static ptx_symbol parse_element(ptx_parser *parser, ptx_space space) {
  ptx_symbol symbol = {.kind = PTX_SYMBOL_VARIABLE, .space = space};
  if (ptx_accept_directive(parser, "align") == 0) symbol.alignment = parse_alignment(parser);
  size_t width = (size_t)1 << (ptx_accept_directive(parser, "v2 v4") + 1);
  symbol.type = parse_type(parser, 0);
  symbol.size = width * ptx_bits(symbol.type) / 8;
  if (symbol.alignment < symbol.size) symbol.alignment = symbol.size;
  return symbol;
}

/* The length of an array that leaves it to its initialiser, which lies ahead. */
static size_t count_initial_items(const ptx_parser *parser) {
  size_t count = 0, depth = 0;
  for (ptx_token token = parser->token; token.kind != PTX_TOKEN_END && *token.text != ';';
       token = ptx_token_scan(token.text + token.length)) {
    depth += (*token.text == '{') - (*token.text == '}');
    if (depth == 1 && (*token.text == '{' || *token.text == ',')) count++;
    if (!depth && (*token.text == '}' || *token.text == ',')) break;
  }
  return count;
}

/* dimensions = ("[" count? "]")* */
static shape parse_dimensions(ptx_parser *parser, ptx_symbol *symbol) {
  shape parsed = {0};
  size_t width = symbol->size * 8 / ptx_bits(symbol->type);
  while (ptx_accept_mark(parser, '[')) {
    if (parsed.rank == MAXIMUM_RANK) ptx_fail(parser, "more than %d dimensions", MAXIMUM_RANK);
    size_t length = !parsed.rank && ptx_is_at_mark(parser, ']')
                        ? count_initial_items(parser)
                        : ptx_parse_count(parser, MAXIMUM_VARIABLE_SIZE);
    ptx_expect_mark(parser, ']');
    parsed.dimensions[parsed.rank++] = length;
    if (__builtin_mul_overflow(symbol->size, length, &symbol->size) ||
        symbol->size > MAXIMUM_VARIABLE_SIZE)
      ptx_fail(parser, "the variable is larger than 1 TiB");
  }
  if (width > 1) parsed.dimensions[parsed.rank++] = width;
  return parsed;
}

/* pointer = (name | "generic" "(" name ")") offset */
static uint64_t parse_pointer(ptx_parser *parser, ptx_type type, size_t offset) {
  ptx_module *module = parser->module;
  ptx_token name = ptx_advance(parser);
  if (ptx_token_is(name, "generic") && ptx_accept_mark(parser, '(')) {
    name = ptx_expect_token(parser, PTX_TOKEN_NAME);
    ptx_expect_mark(parser, ')');
  }
  const ptx_symbol *target = ptx_find_symbol(parser, name, NULL);
  if (!target || (target->space != PTX_GLOBAL && target->space != PTX_CONSTANT) ||
      !ptx_is_wide(type))
    ptx_fail_at(parser, "cannot initialise with the address of", name);
  PTX_APPEND(parser, &module->arena, module->relocations, module->relocation_count) =
      (ptx_relocation){module->variable_count - 1, offset, target->value};
  return ptx_parse_offset(parser);
}

/* initialiser = number | pointer | "{" initialiser ("," initialiser)* "}" */
static void parse_initialiser(ptx_parser *parser, ptx_type type, const shape *layout, size_t level,
                              uint8_t *bytes, size_t offset, size_t size) {
  if (level == layout->rank) {
    uint64_t value;
    if (parser->token.kind == PTX_TOKEN_NAME) {
      value = parse_pointer(parser, type, offset);
    } else {
      ptx_operand number = ptx_parse_number(parser);
      value = ptx_number_bits(parser, &number, type);
    }
    memcpy(bytes + offset, &value, size < sizeof value ? size : sizeof value);
    return;
  }
  ptx_expect_mark(parser, '{');
  size_t index = 0, length = layout->dimensions[level];
  do {
    if (index == length) ptx_fail(parser, "too many initial values");
    parse_initialiser(parser, type, layout, level + 1, bytes, offset + index++ * (size / length),
                      size / length);
  } while (ptx_accept_mark(parser, ','));
  ptx_expect_mark(parser, '}');
}

static void define_device_variable(ptx_parser *parser, ptx_token name, ptx_symbol *symbol,
                                   const shape *layout) {
  ptx_module *module = parser->module;
  xlagpu_arena *arena = &module->arena;
  size_t storage_count = symbol->value = module->variable_count;
  const char *copy = ptx_obtain(parser, xlagpu_arena_copy(arena, name.text, name.length));
  PTX_APPEND(parser, arena, module->variables, module->variable_count) =
      (ptx_variable){copy, symbol->size, symbol->alignment};
  uint8_t *bytes = NULL;
  if (ptx_accept_mark(parser, '=')) {
    bytes = PTX_NEW(parser, arena, uint8_t, symbol->size);
    parse_initialiser(parser, symbol->type, layout, 0, bytes, 0, symbol->size);
  }
  PTX_APPEND(parser, arena, module->storage, storage_count) =
      (ptx_storage){.initial_value = bytes, .is_constant = symbol->space == PTX_CONSTANT};
}

void ptx_place_variable(ptx_parser *parser, ptx_symbol *symbol, uint32_t *size) {
  size_t offset = (*size + symbol->alignment - 1) & -symbol->alignment;
  if (symbol->alignment > PTX_WINDOW_START)
    ptx_fail(parser, "only global variables may be aligned to over %d bytes", PTX_WINDOW_START);
  if (offset + symbol->size > MAXIMUM_WINDOW_SIZE)
    ptx_fail(parser, "more than %d bytes of shared, local or parameter memory",
             MAXIMUM_WINDOW_SIZE);
  symbol->value = PTX_WINDOW_START + offset;
  *size = offset + symbol->size;
}

/* parameter = ".param" element (".ptr" space? (".align" count)?)? name dimensions */
ptx_symbol ptx_parse_parameter(ptx_parser *parser, ptx_token *out_name) {
  if (ptx_accept_directive(parser, "param") < 0)
    ptx_fail_at(parser, "expected .param before", parser->token);
  ptx_symbol symbol = parse_element(parser, PTX_PARAMETER);
  if (ptx_accept_directive(parser, "ptr") == 0) {
    ptx_accept_directive(parser, "global shared local const");
    if (ptx_accept_directive(parser, "align") == 0) parse_alignment(parser);
  }
  *out_name = ptx_expect_token(parser, PTX_TOKEN_NAME);
  parse_dimensions(parser, &symbol);
  return symbol;
}

/* registers = type name ("<" count ">")? ("," ...)* */
static void parse_registers(ptx_parser *parser) {
  ptx_symbol symbol = {.kind = PTX_SYMBOL_REGISTER, .type = parse_type(parser, PTX_SET(PRED))};
  do {
    ptx_token name = ptx_expect_token(parser, PTX_TOKEN_NAME);
    bool is_range = ptx_accept_mark(parser, '<');
    symbol.size = is_range ? ptx_parse_count(parser, PTX_MAXIMUM_REGISTERS) : 1;
    if (is_range) ptx_expect_mark(parser, '>');
    symbol.value = ptx_add_registers(parser, symbol.size);
    ptx_declare(parser, name, is_range, symbol);
  } while (ptx_accept_mark(parser, ','));
}

/* variable = name dimensions ("=" initialiser)? */
static void parse_variable(ptx_parser *parser, ptx_symbol element, bool is_external) {
  ptx_token name = ptx_expect_token(parser, PTX_TOKEN_NAME);
  ptx_symbol *symbol = ptx_declare(parser, name, false, element);
  shape layout = parse_dimensions(parser, symbol);
  if (symbol->space == PTX_SHARED) { /* It gets an address in each kernel that uses it. */
    symbol->is_dynamic = is_external;
    if (is_external && parser->dynamic_shared_alignment < symbol->alignment)
      parser->dynamic_shared_alignment = symbol->alignment;
  } else if (is_external) {
    ptx_fail_at(parser, "nothing defines the external variable", name);
  } else if (symbol->space == PTX_GLOBAL || symbol->space == PTX_CONSTANT) {
    define_device_variable(parser, name, symbol, &layout);
  } else {
    symbol->is_call_parameter = symbol->space == PTX_PARAMETER;
    symbol->space = PTX_LOCAL;
    ptx_place_variable(parser, symbol, &parser->layout.local_size);
  }
}

/* declaration = (".reg" registers | space element variable ("," variable)*) ";" */
bool ptx_parse_declaration(ptx_parser *parser, bool is_external) {
  static const ptx_space spaces[] = {PTX_GLOBAL, PTX_CONSTANT, PTX_SHARED, PTX_LOCAL,
                                     PTX_PARAMETER};
  if (parser->routine && ptx_accept_directive(parser, "reg") == 0) {
    parse_registers(parser);
  } else {
    int choice = ptx_accept_directive(
        parser, parser->routine ? "global const shared local param" : "global const shared");
    if (choice < 0) return false;
    ptx_symbol element = parse_element(parser, spaces[choice]);
    do parse_variable(parser, element, is_external);
    while (ptx_accept_mark(parser, ','));
  }
  ptx_expect_mark(parser, ';');
  return true;
}
