/* What lies outside function bodies. The bodies are passed over here and parsed later. */
#include <stdlib.h>

#include "emulator/ptx/parser/parser.h"

static void expect_directive(ptx_parser *parser, const char *name) {
  parser->blamed = parser->token.text;
  if (ptx_accept_directive(parser, name) < 0) ptx_fail(parser, "expected .%s", name);
}

/* CUDA 13 renamed sm_101, which is a family of its own. */
static int current_name(int capability) { return capability == 101 ? 110 : capability; }

static void parse_target(ptx_parser *parser, int capability) {
  ptx_token name = ptx_expect_token(parser, PTX_TOKEN_NAME);
  if (strncmp(name.text, "sm_", 3) != 0) ptx_fail_at(parser, "unknown target", name);
  size_t digits = strspn(name.text + 3, "0123456789");
  char suffix = name.length == digits + 4 ? name.text[digits + 3] : 0;
  int target = digits <= 3 ? current_name((int)strtol(name.text + 3, NULL, 10)) : 0;
  bool is_known = name.length == digits + 3 || (suffix == 'a' && target >= 90) ||
                  (suffix == 'f' && target >= 100);
  if (target < 20 || !is_known) ptx_fail_at(parser, "unknown target", name);

  int device = current_name(capability);
  if (device < target || (suffix == 'a' && device != target) ||
      (suffix == 'f' && device / 10 != target / 10)) {
    parser->status = PTX_WRONG_TARGET;
    ptx_fail(parser, "PTX for %.*s cannot run on sm_%d", (int)name.length, name.text, capability);
  }
  parser->target = target;
  parser->target_suffix = suffix;
}

/* header = ".version" number ".target" name ("," name)* ".address_size" "64" */
void ptx_parse_header(ptx_parser *parser, int capability) {
  expect_directive(parser, "version");
  ptx_expect_token(parser, PTX_TOKEN_NUMBER);
  expect_directive(parser, "target");
  parse_target(parser, capability);
  while (ptx_accept_mark(parser, ',')) {
    ptx_token option = ptx_expect_token(parser, PTX_TOKEN_NAME);
    if (ptx_token_choice(option, "debug texmode_unified texmode_independent") < 0)
      ptx_fail_at(parser, "unknown target option", option);
  }
  expect_directive(parser, "address_size");
  if (ptx_parse_count(parser, 64) != 64) ptx_fail(parser, "addresses must have 64 bits");
}

static void skip_all(ptx_parser *parser, ptx_token_kind kind) {
  do ptx_expect_token(parser, kind);
  while (parser->token.kind == kind);
}

/* location = number{3} ("," "function_name" label offset "," "inlined_at" number{3})? */
static void skip_location(ptx_parser *parser) {
  skip_all(parser, PTX_TOKEN_NUMBER);
  if (!ptx_accept_mark(parser, ',')) return;
  ptx_expect_token(parser, PTX_TOKEN_NAME);
  ptx_advance(parser);
  ptx_parse_offset(parser);
  ptx_expect_mark(parser, ',');
  ptx_expect_token(parser, PTX_TOKEN_NAME);
  skip_all(parser, PTX_TOKEN_NUMBER);
}

static void parse_pragma(ptx_parser *parser) {
  static const char mask[] = "\"used_bytes_mask ";
  const char *text = parser->token.text;
  ptx_expect_token(parser, PTX_TOKEN_STRING);
  if (strncmp(text, mask, sizeof mask - 1) == 0)
    parser->statement.unused_bytes = ~(uint32_t)strtoul(text + sizeof mask - 1, NULL, 0);
}

bool ptx_skip_annotation(ptx_parser *parser) {
  enum { LOCATION, SOURCE_FILE, PRAGMA, SECTION };
  switch (ptx_accept_directive(parser, "loc file pragma section")) {
    case LOCATION: skip_location(parser); return true;
    case SOURCE_FILE:
      ptx_expect_token(parser, PTX_TOKEN_NUMBER);
      skip_all(parser, PTX_TOKEN_STRING);
      while (ptx_accept_mark(parser, ',')) ptx_expect_token(parser, PTX_TOKEN_NUMBER);
      return true;
    case PRAGMA:
      do parse_pragma(parser);
      while (ptx_accept_mark(parser, ','));
      ptx_expect_mark(parser, ';');
      return true;
    case SECTION:
      ptx_advance(parser);
      ptx_skip_braces(parser);
      return true;
    default: return false;
  }
}

/* parameters = "(" (parameter ("," parameter)*)? ")" */
static void parse_parameters(ptx_parser *parser, ptx_routine *routine) {
  if (!ptx_accept_mark(parser, '(') || ptx_accept_mark(parser, ')')) return;
  do {
    ptx_token name;
    ptx_symbol symbol = ptx_parse_parameter(parser, &name);
    size_t name_count = routine->parameter_count;
    PTX_APPEND(parser, &parser->scratch, routine->parameter_names, name_count) = name;
    PTX_APPEND(parser, &parser->scratch, routine->parameters, routine->parameter_count) = symbol;
  } while (ptx_accept_mark(parser, ','));
  ptx_expect_mark(parser, ')');
}

static void parse_extent(ptx_parser *parser, uint32_t extent[3]) {
  for (int axis = 0; axis < 3; axis++) {
    bool is_given = axis == 0 || ptx_accept_mark(parser, ',');
    extent[axis] = is_given ? ptx_parse_count(parser, INT32_MAX) : 1;
  }
}

static void parse_tuning(ptx_parser *parser, ptx_kernel *kernel) {
  uint32_t *extents[] = {kernel->required_block, kernel->maximum_block, kernel->required_cluster};
  while (parser->token.kind == PTX_TOKEN_DOTTED) {
    int choice = ptx_accept_directive(parser, "reqntid maxntid reqnctapercluster");
    if (choice >= 0) {
      parse_extent(parser, extents[choice]);
    } else if (ptx_accept_directive(parser, "explicitcluster") == 0) {
      kernel->needs_cluster = true;
    } else if (ptx_accept_directive(parser, "maxnreg minnctapersm maxnctapersm maxclusterrank") >=
               0) {
      ptx_parse_count(parser, INT32_MAX);
    } else if (ptx_accept_directive(parser, "noreturn") < 0 && !ptx_skip_annotation(parser)) {
      ptx_fail_at(parser, "unknown directive", parser->token);
    }
  }
  if ((kernel->needs_cluster || kernel->required_cluster[0]) && parser->target < 90)
    ptx_fail(parser, "clusters need sm_90");
}

static void place_kernel_parameters(ptx_parser *parser, ptx_routine *routine) {
  ptx_parameter *places =
      PTX_NEW(parser, &parser->module->arena, ptx_parameter, routine->parameter_count);
  uint32_t size = 0;
  for (size_t i = 0; i < routine->parameter_count; i++) {
    ptx_symbol *symbol = &routine->parameters[i];
    ptx_place_variable(parser, symbol, &size);
    places[i] = (ptx_parameter){symbol->value - PTX_WINDOW_START, symbol->size};
  }
  routine->kernel.parameters = places;
  routine->kernel.parameter_count = routine->parameter_count;
  routine->kernel.parameter_size = size;
}

static void place_call_parameters(ptx_parser *parser, ptx_routine *routine) {
  for (size_t i = 0; i < routine->parameter_count; i++) {
    routine->parameters[i].space = PTX_LOCAL;
    routine->parameters[i].is_call_parameter = true;
    ptx_place_variable(parser, &routine->parameters[i], &parser->layout.local_size);
  }
  routine->return_address =
      ptx_word(PTX_SLOT_REGISTER | PTX_SLOT_PLACED, parser->layout.row_count++);
}

static bool is_same_signature(const ptx_routine *left, const ptx_routine *right) {
  if (left->is_kernel != right->is_kernel || left->result_count != right->result_count ||
      left->parameter_count != right->parameter_count)
    return false;
  for (size_t i = 0; i < left->parameter_count; i++)
    if (left->parameters[i].size != right->parameters[i].size) return false;
  return true;
}

/* The routine that an earlier prototype declared, or else a new one. */
static ptx_routine *declare_routine(ptx_parser *parser, const ptx_routine *parsed) {
  const ptx_symbol *known = ptx_find_symbol(parser, parsed->name, NULL);
  if (known && known->routine && is_same_signature(known->routine, parsed)) return known->routine;
  ptx_routine *routine = PTX_NEW(parser, &parser->scratch, ptx_routine, 1);
  *routine = *parsed;
  routine->function = PTX_NEW(parser, &parser->module->arena, ptx_function, 1);
  routine->function->module = parser->module;
  ptx_declare(parser, routine->name, false,
              (ptx_symbol){.kind = PTX_SYMBOL_ROUTINE, .routine = routine});
  (routine->is_kernel ? place_kernel_parameters : place_call_parameters)(parser, routine);
  *(parser->last_routine ? &parser->last_routine->next : &parser->routines) = routine;
  return parser->last_routine = routine;
}

/* routine = (".entry" | ".func" parameters?) name parameters? tuning (";" | body) */
static void parse_routine(ptx_parser *parser, bool is_kernel) {
  ptx_routine parsed = {.is_kernel = is_kernel};
  if (!is_kernel) parse_parameters(parser, &parsed);
  parsed.result_count = parsed.parameter_count;
  parsed.name = ptx_expect_token(parser, PTX_TOKEN_NAME);
  parse_parameters(parser, &parsed);
  ptx_routine *routine = declare_routine(parser, &parsed);
  parse_tuning(parser, &routine->kernel);
  if (ptx_accept_mark(parser, ';')) return;
  if (routine->body) ptx_fail_at(parser, "second definition of", parsed.name);
  routine->parameter_names = parsed.parameter_names;
  routine->body = parser->token.text;
  ptx_skip_braces(parser);
}

/* top_level = annotation | linkage? (routine | declaration) */
void ptx_parse_top_level(ptx_parser *parser) {
  parser->blamed = parser->token.text;
  if (ptx_skip_annotation(parser)) return;
  bool is_external = ptx_accept_directive(parser, "extern visible weak common") == 0;
  int kind = ptx_accept_directive(parser, "func entry");
  if (kind >= 0) {
    parse_routine(parser, kind == 1);
  } else if (!ptx_parse_declaration(parser, is_external)) {
    ptx_fail_at(parser, "unknown directive", parser->token);
  }
}
