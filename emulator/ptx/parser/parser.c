/* Failure, and the smallest rules of the grammar. */
#include "emulator/ptx/parser/parser.h"

#include <errno.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void ptx_fail(ptx_parser *parser, const char *format, ...) {
  char message[256];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  const char *text = parser->module->text;
  ptx_report_line(parser->report, message, text, parser->blamed - text);
  if (!parser->status) parser->status = PTX_INVALID;
  longjmp(parser->failure, 1);
}

void ptx_fail_at(ptx_parser *parser, const char *problem, ptx_token token) {
  parser->blamed = token.text;
  if (token.kind == PTX_TOKEN_END) ptx_fail(parser, "unexpected end of the text");
  ptx_fail(parser, "%s '%s%.*s'", problem, token.kind == PTX_TOKEN_DOTTED ? "." : "",
           (int)(token.length < 100 ? token.length : 100), token.text);
}

void ptx_fail_for_memory(ptx_parser *parser) {
  parser->status = PTX_OUT_OF_MEMORY;
  longjmp(parser->failure, 1);
}

ptx_token ptx_advance(ptx_parser *parser) {
  ptx_token token = parser->token;
  parser->token = ptx_token_scan(token.text + token.length);
  return token;
}

ptx_token ptx_expect_token(ptx_parser *parser, ptx_token_kind kind) {
  if (parser->token.kind != kind) ptx_fail_at(parser, "unexpected", parser->token);
  return ptx_advance(parser);
}

bool ptx_is_at_mark(const ptx_parser *parser, char mark) {
  return parser->token.kind == PTX_TOKEN_MARK && *parser->token.text == mark;
}

bool ptx_accept_mark(ptx_parser *parser, char mark) {
  if (!ptx_is_at_mark(parser, mark)) return false;
  ptx_advance(parser);
  return true;
}

void ptx_expect_mark(ptx_parser *parser, char mark) {
  if (ptx_accept_mark(parser, mark)) return;
  char problem[32];
  snprintf(problem, sizeof problem, "expected '%c' before", mark);
  ptx_fail_at(parser, problem, parser->token);
}

int ptx_accept_directive(ptx_parser *parser, const char *choices) {
  if (parser->token.kind != PTX_TOKEN_DOTTED) return -1;
  int choice = ptx_token_choice(parser->token, choices);
  if (choice >= 0) ptx_advance(parser);
  return choice;
}

void ptx_skip_braces(ptx_parser *parser) {
  ptx_expect_mark(parser, '{');
  for (size_t depth = 1; depth; ptx_advance(parser)) {
    if (parser->token.kind == PTX_TOKEN_END) ptx_fail(parser, "a '{' is never closed");
    depth += ptx_is_at_mark(parser, '{') - ptx_is_at_mark(parser, '}');
  }
}

ptx_type ptx_token_type(ptx_token token) {
  ptx_type type = 0;
  while (type != PTX_NO_TYPE && !ptx_token_is(token, ptx_types[type].name)) type++;
  return type;
}

static uint64_t read_digits(ptx_parser *parser, ptx_token token, size_t start, size_t end,
                            int base) {
  char *stop;
  errno = 0;
  uint64_t value = strtoull(token.text + start, &stop, base);
  if (errno || start == end || stop != token.text + end) ptx_fail_at(parser, "bad number", token);
  return value;
}

static double read_decimal(ptx_parser *parser, ptx_token token) {
  locale_t locale = ptx_obtain(parser, newlocale(LC_ALL_MASK, "C", NULL));
  char *stop;
  double value = strtod_l(token.text, &stop, locale);
  freelocale(locale);
  if (stop != token.text + token.length) ptx_fail_at(parser, "bad number", token);
  return value;
}

/* number = "-"? (integer "U"? | "0f" hex{8} | "0d" hex{16} | decimal) */
ptx_operand ptx_parse_number(ptx_parser *parser) {
  bool is_negative = ptx_accept_mark(parser, '-');
  ptx_token token = ptx_expect_token(parser, PTX_TOKEN_NUMBER);
  ptx_operand number = {.kind = PTX_OPERAND_INTEGER, .token = token};
  int prefix = token.length > 2 && token.text[0] == '0' ? token.text[1] | 0x20 : 0;
  size_t end = token.length - (token.text[token.length - 1] == 'U');
  if ((prefix == 'f' && token.length == 10) || (prefix == 'd' && token.length == 18)) {
    number.kind = prefix == 'f' ? PTX_OPERAND_SINGLE : PTX_OPERAND_DOUBLE;
    number.value = read_digits(parser, token, 2, token.length, 16);
  } else if (prefix == 'x' || prefix == 'b') {
    number.value = read_digits(parser, token, 2, end, prefix == 'x' ? 16 : 2);
  } else if (strspn(token.text, "0123456789") == end) {
    number.value = read_digits(parser, token, 0, end, 0);
  } else {
    number.kind = PTX_OPERAND_DOUBLE;
    number.value = ptx_double_bits(read_decimal(parser, token));
  }
  if (is_negative && number.kind == PTX_OPERAND_INTEGER) {
    number.value = -number.value;
  } else if (is_negative) {
    number.value ^= (uint64_t)1 << (number.kind == PTX_OPERAND_SINGLE ? 31 : 63);
  }
  return number;
}

uint64_t ptx_parse_count(ptx_parser *parser, uint64_t maximum) {
  ptx_operand number = ptx_parse_number(parser);
  if (number.kind != PTX_OPERAND_INTEGER || number.value > maximum)
    ptx_fail_at(parser, "number out of range:", number.token);
  return number.value;
}

uint64_t ptx_number_bits(ptx_parser *parser, const ptx_operand *number, ptx_type type) {
  bool is_single = number->kind == PTX_OPERAND_SINGLE;
  if (number->kind == PTX_OPERAND_INTEGER) {
    if (type == PTX_PRED) return ptx_spread(number->value);
    if (!number->value || !ptx_is_in(type, PTX_FLOAT_TYPES | PTX_HALF_TYPES))
      return ptx_bits(type) > 32 ? number->value : (uint32_t)number->value;
  } else if (ptx_is_in(type, PTX_SET(F32) | PTX_SET(B32) | PTX_SET(TF32))) {
    return is_single ? number->value : ptx_float_bits((float)ptx_double(number->value));
  } else if (ptx_is_in(type, PTX_SET(F64) | PTX_SET(B64))) {
    return is_single ? ptx_double_bits(ptx_float(number->value)) : number->value;
  }
  ptx_fail_at(parser, "wrong kind of number:", number->token);
}

uint64_t ptx_parse_offset(ptx_parser *parser) {
  uint64_t offset = 0;
  while (ptx_accept_mark(parser, '+') || ptx_is_at_mark(parser, '-'))
    offset += ptx_parse_count(parser, UINT64_MAX);
  return offset;
}
