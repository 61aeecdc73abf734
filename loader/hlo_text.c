#include "loader/hlo_text.h"

#include <locale.h>
#include <stdlib.h>

/* line = " "+ "ROOT "? "%"? name " = " shape " " opcode "(" arguments ")" attributes */
bool xlagpu_hlo_line_parse(xlagpu_span text, xlagpu_hlo_line *out_line) {
  size_t indent = 0;
  while (indent < text.size && text.data[indent] == ' ') indent++;
  if (!indent) return false;
  xlagpu_span rest =
      xlagpu_span_without_prefix(xlagpu_span_after(text, indent), XLAGPU_SPAN("ROOT "));
  *out_line = (xlagpu_hlo_line){indent, .is_root = rest.size < text.size - indent};
  rest = xlagpu_span_without_prefix(rest, XLAGPU_SPAN("%"));
  if (!xlagpu_span_take_until(&rest, ' ', &out_line->name) ||
      !xlagpu_span_starts_with(rest, XLAGPU_SPAN("= "))) {
    return false;
  }
  size_t end = 2;
  for (int depth = 0; end < rest.size && (depth || rest.data[end] != ' '); end++) {
    depth += (rest.data[end] == '(') - (rest.data[end] == ')');
  }
  rest = xlagpu_span_without_prefix(xlagpu_span_after(rest, end), XLAGPU_SPAN(" "));
  bool is_whole = xlagpu_span_take_until(&rest, '(', &out_line->opcode) &&
                  xlagpu_span_take_until(&rest, ')', &out_line->arguments);
  out_line->attributes = rest;
  return is_whole;
}

static bool is_near_float16(uint32_t float32, uint64_t float16) {
  enum { BIAS_DIFFERENCE = 112 << 10, INFINITE = 0x7c00, LEAST_NORMAL = 0x400 };
  uint32_t magnitude = float16 & 0x7fff, rounded = ((float32 & 0x7fffffff) + 0x1000) >> 13;
  if (float32 >> 31 != float16 >> 15) return false;
  if (magnitude < LEAST_NORMAL) return rounded <= BIAS_DIFFERENCE + LEAST_NORMAL;
  return magnitude >= INFINITE || rounded == magnitude + BIAS_DIFFERENCE;
}

/* XLA prints as many digits as tell a value from its neighbours. */
static bool is_same_scalar(xlagpu_span printed, xlagpu_type type, uint64_t bits, locale_t locale) {
  char text[64] = "";
  if (printed.size >= sizeof text || !printed.size || printed.data[0] == '{' ||
      xlagpu_span_find(printed, XLAGPU_SPAN("nan"))) {
    return true;
  }
  memcpy(text, printed.data, printed.size);
  union {
    float value;
    uint32_t bits;
  } single = {strtof_l(text, NULL, locale)};
  union {
    double value;
    uint64_t bits;
  } wide = {strtod_l(text, NULL, locale)};
  /* Some versions print subnormal numbers as zero. */
  bool is_subnormal = type == XLAGPU_F64   ? !(bits << 1 >> 53)
                      : type == XLAGPU_F32 ? !(bits & 0x7f800000)
                                           : type == XLAGPU_BF16 && !(bits & 0x7f80);
  if (is_subnormal && !(wide.bits << 1)) return true;
  switch (type) {
    case XLAGPU_F32: return single.bits == bits;
    case XLAGPU_F64: return wide.bits == bits;
    case XLAGPU_BF16: return (single.bits + 0x8000) >> 16 == bits;
    case XLAGPU_F16: return is_near_float16(single.bits, bits);
    case XLAGPU_S8:
    case XLAGPU_S16:
    case XLAGPU_S32:
    case XLAGPU_S64:
    case XLAGPU_U8:
    case XLAGPU_U16:
    case XLAGPU_U32:
    case XLAGPU_U64: return !((strtoull(text, NULL, 10) ^ bits) << (64 - xlagpu_type_bits(type)));
    case XLAGPU_PRED: return (text[0] == 't') == bits;
    default: return true;
  }
}

static bool is_same_direction(xlagpu_span attributes, const char *direction) {
  xlagpu_span key = XLAGPU_SPAN(", direction=");
  return !xlagpu_span_starts_with(attributes, key) ||
         xlagpu_span_starts_with(xlagpu_span_after(attributes, key.size),
                                 xlagpu_span_of(direction));
}

xlagpu_error *xlagpu_hlo_line_differs(const xlagpu_hlo_line *line) {
  int length = line->name.size < 100 ? line->name.size : 100;
  return XLAGPU_INVALID("its HLO differs from the executable's at %.*s", length, line->name.data);
}

xlagpu_error *xlagpu_hlo_line_check(xlagpu_loader *loader, const xlagpu_hlo_line *line,
                                    const Xlagpu__HloInstruction *instruction) {
  xlagpu_span opcode = xlagpu_span_of(instruction->opcode);
  /* An asynchronous instruction may be printed as the one that it wraps. */
  if (xlagpu_span_starts_with(opcode, XLAGPU_SPAN("async"))) return NULL;
  bool same = xlagpu_span_equals(line->opcode, opcode) &&
              is_same_direction(line->attributes, instruction->comparison_direction) &&
              (!XLAGPU_SPAN_IS(opcode, "parameter") ||
               xlagpu_span_number(line->arguments) == (uint64_t)instruction->parameter_number);
  xlagpu_type type;
  uint64_t bits;
  XLAGPU_RETURN_IF_ERROR(xlagpu_hlo_scalar(instruction, &loader->scratch, &type, &bits));
  if (same && type) {
    locale_t locale = newlocale(LC_ALL_MASK, "C", NULL); /* The host's may use a decimal comma. */
    if (!locale) return xlagpu_error_out_of_memory();
    same = is_same_scalar(line->arguments, type, bits, locale);
    freelocale(locale);
  }
  return same ? NULL : xlagpu_hlo_line_differs(line);
}
