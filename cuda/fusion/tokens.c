#include "cuda/fusion/tokens.h"

xlagpu_span xlagpu_tokens_next(xlagpu_tokens *tokens) {
  xlagpu_span previous = tokens->current, more;
  if (!xlagpu_ptx_take_token(&tokens->rest, &tokens->current)) tokens->current = (xlagpu_span){0};
  while (xlagpu_span_starts_with(tokens->rest, XLAGPU_SPAN("::"))) {
    tokens->rest = xlagpu_span_after(tokens->rest, 2);
    if (!xlagpu_ptx_take_token(&tokens->rest, &more)) break;
    tokens->current.size = tokens->rest.data - tokens->current.data;
  }
  return previous;
}

bool xlagpu_tokens_accept_number(xlagpu_tokens *tokens, uint32_t *out_number) {
  xlagpu_span token = tokens->current;
  bool is_decimal = token.size == 1 || (token.size && token.size < 10 && token.data[0] != '0');
  for (size_t i = 0; is_decimal && i < token.size; i++) {
    is_decimal = (unsigned)(token.data[i] - '0') < 10;
  }
  if (is_decimal) *out_number = (uint32_t)xlagpu_span_number(xlagpu_tokens_next(tokens));
  return is_decimal;
}

void xlagpu_tokens_skip_line(xlagpu_tokens *tokens) {
  xlagpu_span_take_until(&tokens->rest, '\n', &(xlagpu_span){0});
  xlagpu_tokens_next(tokens);
}

/* One module may hold every kernel of a large program, so this looks at few characters. */
bool xlagpu_tokens_skip_braces(xlagpu_tokens *tokens) {
  xlagpu_span token;
  for (size_t depth = 1; depth; depth += (token.data[0] == '{') - (token.data[0] == '}')) {
    size_t plain = strcspn((const char *)tokens->rest.data, "{}/\"");
    if (plain >= tokens->rest.size) return false;
    tokens->rest = xlagpu_span_after(tokens->rest, plain);
    if (!xlagpu_ptx_take_token(&tokens->rest, &token)) return false;
  }
  xlagpu_tokens_next(tokens);
  return true;
}
