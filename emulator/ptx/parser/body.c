/* The body of a function: blocks, labels and declarations. */
#include "emulator/ptx/instructions/decode.h"

void ptx_emit_branch_to_label(ptx_parser *parser, ptx_token label) {
  if (parser->label_use_count == parser->label_use_capacity)
    PTX_APPEND(parser, &parser->scratch, parser->label_uses, parser->label_use_capacity) =
        (ptx_label_use){0};
  parser->label_uses[parser->label_use_count++] = (ptx_label_use){label, parser->code_count};
  ptx_emit(parser, (ptx_instruction){.kind = PTX_BRANCH});
}

/* Binds the branches since `first` to the labels of the closing scope, and leaves the others to the
 * scopes around it. */
static void resolve_labels(ptx_parser *parser, size_t first) {
  size_t unresolved = first;
  for (size_t i = first; i < parser->label_use_count; i++) {
    ptx_label_use use = parser->label_uses[i];
    const ptx_symbol *label = ptx_find_symbol(parser, use.name, NULL);
    if (label && label->kind == PTX_SYMBOL_LABEL && label->depth == parser->depth) {
      parser->module->code[use.branch].option = label->value;
      if (label->value <= use.branch) parser->routine->function->traits |= PTX_LOOPS;
    } else {
      parser->label_uses[unresolved++] = use;
    }
  }
  parser->label_use_count = unresolved;
}

/* branch_table = label ("," label)* ";"
 * It becomes a row of branches for brx.idx to jump into, behind one that passes over them. */
static void parse_branch_table(ptx_parser *parser, ptx_token name) {
  uint32_t bypass = parser->code_count;
  ptx_emit(parser, (ptx_instruction){.kind = PTX_BRANCH});
  do ptx_emit_branch_to_label(parser, ptx_expect_token(parser, PTX_TOKEN_NAME));
  while (ptx_accept_mark(parser, ','));
  ptx_expect_mark(parser, ';');
  parser->module->code[bypass].option = parser->code_count;
  ptx_declare(parser, name, false,
              (ptx_symbol){.kind = PTX_SYMBOL_BRANCH_TABLE,
                           .value = bypass + 1,
                           .size = parser->code_count - bypass - 1});
}

/* label = name ":" (".branchtargets" branch_table)? */
static void parse_label(ptx_parser *parser, ptx_token name) {
  if (ptx_accept_directive(parser, "branchtargets") == 0) {
    parse_branch_table(parser, name);
    return;
  }
  ptx_declare(parser, name, false,
              (ptx_symbol){.kind = PTX_SYMBOL_LABEL, .value = parser->code_count});
  parser->is_at_label = true;
}

/* block = "{" (block | annotation | declaration | label | statement)* "}" */
static void parse_block(ptx_parser *parser) {
  size_t first_use = parser->label_use_count;
  ptx_expect_mark(parser, '{');
  ptx_open_scope(parser);
  for (;;) {
    parser->blamed = parser->token.text;
    if (ptx_accept_mark(parser, '}')) break;
    if (ptx_is_at_mark(parser, '{')) {
      parse_block(parser);
    } else if (parser->token.kind == PTX_TOKEN_DOTTED) {
      if (!ptx_skip_annotation(parser) && !ptx_parse_declaration(parser, false))
        ptx_fail_at(parser, "unknown directive", parser->token);
    } else if (!ptx_accept_mark(parser, ';')) {
      ptx_token first = ptx_advance(parser);
      bool is_label = first.kind == PTX_TOKEN_NAME && ptx_accept_mark(parser, ':');
      (is_label ? parse_label : ptx_parse_statement)(parser, first);
    }
  }
  resolve_labels(parser, first_use);
  ptx_close_scope(parser);
}

void ptx_parse_body(ptx_parser *parser, ptx_routine *routine) {
  ptx_function *function = routine->function;
  parser->routine = routine;
  parser->token = ptx_token_scan(routine->body);
  parser->register_count = 0;
  parser->carry = 0;
  function->entry = parser->code_count;

  ptx_open_scope(parser);
  for (size_t i = 0; i < routine->parameter_count; i++)
    ptx_declare(parser, routine->parameter_names[i], false, routine->parameters[i]);
  parse_block(parser);
  ptx_close_scope(parser);
  if (parser->label_use_count) ptx_fail_at(parser, "unknown label", parser->label_uses[0].name);
  ptx_emit_return(parser);

  function->length = parser->code_count - function->entry;
  ptx_place_registers(parser, function);
}
