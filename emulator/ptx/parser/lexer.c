#include "emulator/ptx/parser/lexer.h"

#include <string.h>

static bool is_digit(char character) { return character >= '0' && character <= '9'; }

static bool is_name_character(char character) {
  char lower = (char)(character | 0x20);
  return (lower >= 'a' && lower <= 'z') || is_digit(character) || character == '_' ||
         character == '$';
}

static const char *skip_name(const char *text) {
  while (is_name_character(*text)) text++;
  return text;
}

/* An unclosed comment is left in place, for the parser to refuse. */
static const char *skip_blanks(const char *text) {
  for (const char *end;;) {
    if (*text == ' ' || (*text >= '\t' && *text <= '\r')) {
      text++;
    } else if (text[0] == '/' && text[1] == '/') {
      text = strchrnul(text, '\n');
    } else if (text[0] == '/' && text[1] == '*' && (end = strstr(text + 2, "*/"))) {
      text = end + 2;
    } else {
      return text;
    }
  }
}

static const char *skip_number(const char *text) {
  bool is_decimal = text[0] != '0' || !text[1] || !strchr("xXfFdDbB", text[1]);
  const char *end = skip_name(text);
  if (is_decimal && *end == '.') end = skip_name(end + 1);
  if (is_decimal && (end[-1] | 0x20) == 'e' && (*end == '+' || *end == '-'))
    end = skip_name(end + 1);
  return end;
}

ptx_token ptx_token_scan(const char *text) {
  const char *start = skip_blanks(text), *end = start + 1;
  ptx_token_kind kind = PTX_TOKEN_MARK;
  if (!*start) return (ptx_token){start, 0, PTX_TOKEN_END};
  if (is_digit(*start)) {
    kind = PTX_TOKEN_NUMBER;
    end = skip_number(start);
  } else if (is_name_character(*start) || *start == '%') {
    kind = PTX_TOKEN_NAME;
    end = skip_name(end);
  } else if (*start == '.' && is_name_character(start[1])) {
    kind = PTX_TOKEN_DOTTED;
    end = skip_name(++start);
    while (end[0] == ':' && end[1] == ':') end = skip_name(end + 2);
  } else if (*start == '"') {
    kind = PTX_TOKEN_STRING;
    while (*end && *end != '"') end += end[0] == '\\' && end[1] ? 2 : 1;
    if (*end) end++;
  } else if (start[0] == '/' && start[1] == '*') {
    end = strchrnul(start, 0);
  }
  return (ptx_token){start, (uint32_t)(end - start), kind};
}

int ptx_token_choice(ptx_token token, const char *choices) {
  for (int index = 0;; index++) {
    const char *end = choices;
    while (*end > ' ') end++;
    if (end - choices == token.length && *choices == *token.text &&
        memcmp(choices, token.text, token.length) == 0)
      return index;
    if (!*end) return -1;
    choices = end + 1;
  }
}
