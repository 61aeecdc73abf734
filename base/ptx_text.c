#include "base/ptx_text.h"

static bool is_word_character(uint8_t character) {
  return (unsigned)((character | 0x20) - 'a') < 26 || (unsigned)(character - '0') < 10 ||
         character == '_' || character == '.' || character == '$' || character == '%';
}

/* The length up to and including `end`, which is sought from `start` on. */
static size_t length_through(xlagpu_span text, size_t start, xlagpu_span end) {
  const uint8_t *found = xlagpu_span_find(xlagpu_span_after(text, start), end);
  return found ? found - text.data + end.size : text.size;
}

bool xlagpu_ptx_take_token(xlagpu_span *rest, xlagpu_span *out_token) {
  while (rest->size) {
    size_t length = 1;
    uint8_t first = rest->data[0];
    bool is_token = first > ' ';
    if (is_word_character(first)) {
      while (length < rest->size && is_word_character(rest->data[length])) length++;
    } else if (first == '"') {
      length = length_through(*rest, 1, XLAGPU_SPAN("\""));
    } else if (first == '/' && rest->size > 1 && (rest->data[1] == '/' || rest->data[1] == '*')) {
      length =
          length_through(*rest, 2, rest->data[1] == '/' ? XLAGPU_SPAN("\n") : XLAGPU_SPAN("*/"));
      is_token = false;
    }
    xlagpu_span_take(rest, length, out_token);
    if (is_token) return true;
  }
  return false;
}

bool xlagpu_ptx_skip_past(xlagpu_span *rest, xlagpu_span wanted) {
  for (xlagpu_span token; xlagpu_ptx_take_token(rest, &token);) {
    if (xlagpu_span_equals(token, wanted)) return true;
  }
  return false;
}

int xlagpu_ptx_architecture(xlagpu_span text) {
  xlagpu_span target, prefix = XLAGPU_SPAN("sm_");
  bool found = xlagpu_ptx_skip_past(&text, XLAGPU_SPAN(".target")) &&
               xlagpu_ptx_take_token(&text, &target) && xlagpu_span_starts_with(target, prefix);
  return found ? xlagpu_span_number(xlagpu_span_after(target, prefix.size)) % 10000 : 0;
}

/* Skips to what could be a brace or hide one, far faster than taking tokens. */
static bool skip_to_mark(xlagpu_span *rest) {
  static const bool is_mark[256] = {['{'] = true, ['}'] = true, ['"'] = true, ['/'] = true};
  size_t count = 0;
  while (count < rest->size && !is_mark[rest->data[count]]) count++;
  *rest = xlagpu_span_after(*rest, count);
  return rest->size;
}

/* entry = ".entry" name header "{" body "}" */
bool xlagpu_ptx_take_entry(xlagpu_span *rest, xlagpu_ptx_entry *out_entry) {
  *out_entry = (xlagpu_ptx_entry){0};
  if (!xlagpu_ptx_skip_past(rest, XLAGPU_SPAN(".entry")) ||
      !xlagpu_ptx_take_token(rest, &out_entry->name)) {
    return false;
  }
  const uint8_t *header = rest->data;
  if (!xlagpu_ptx_skip_past(rest, XLAGPU_SPAN("{"))) return true;
  const uint8_t *body = rest->data;
  out_entry->header = (xlagpu_span){header, body - header};
  size_t depth = 1;
  for (xlagpu_span token; depth && skip_to_mark(rest) && xlagpu_ptx_take_token(rest, &token);) {
    depth += (token.data[0] == '{') - (token.data[0] == '}');
  }
  if (!depth) out_entry->body = (xlagpu_span){body, rest->data - body};
  return true;
}

/* A label ends in one colon. Two are part of a modifier, as in `.shared::cta`. */
static bool ends_label(xlagpu_span rest) {
  return xlagpu_span_starts_with(rest, XLAGPU_SPAN(":")) &&
         !xlagpu_span_starts_with(rest, XLAGPU_SPAN("::"));
}

bool xlagpu_ptx_take_instruction(xlagpu_span *rest, xlagpu_ptx_instruction *out_instruction) {
  *out_instruction = (xlagpu_ptx_instruction){0};
  for (xlagpu_span token, skipped; xlagpu_ptx_take_token(rest, &token);) {
    if (token.data[0] == '.') {
      xlagpu_span_take_until(rest, XLAGPU_SPAN_IS(token, ".loc") ? '\n' : ';', &skipped);
    } else if (token.data[0] == '@') {
      while (xlagpu_ptx_take_token(rest, &token) && token.data[0] == '!') continue;
    } else if (ends_label(*rest)) {
      if (!out_instruction->label.size) out_instruction->label = token;
    } else if (is_word_character(token.data[0])) {
      out_instruction->opcode = token;
      xlagpu_span_take_until(&token, '.', &out_instruction->name);
      return xlagpu_span_take_until(rest, ';', &out_instruction->operands);
    }
  }
  return false;
}

static uint64_t hexadecimal(xlagpu_span digits) {
  uint64_t number = 0;
  for (size_t i = 0; i < digits.size && digits.data[i] != 'U'; i++) {
    number = number << 4 | ((digits.data[i] & 0xf) + (digits.data[i] > '9' ? 9 : 0));
  }
  return number;
}

bool xlagpu_ptx_take_immediate(xlagpu_span *rest, xlagpu_ptx_immediate *out_immediate) {
  bool is_negative = false;
  for (xlagpu_span token; xlagpu_ptx_take_token(rest, &token); is_negative = token.data[0] == '-') {
    if (token.data[0] == '[') xlagpu_ptx_skip_past(rest, XLAGPU_SPAN("]"));
    if ((unsigned)(token.data[0] - '0') >= 10) continue;
    int radix = token.size > 2 ? token.data[1] | 0x20 : 0;
    unsigned float_size = radix == 'f' ? 4 : radix == 'd' ? 8 : 0;
    uint64_t bits = float_size || radix == 'x' ? hexadecimal(xlagpu_span_after(token, 2))
                                               : xlagpu_span_number(token);
    *out_immediate = (xlagpu_ptx_immediate){is_negative ? -bits : bits, float_size};
    return true;
  }
  return false;
}
