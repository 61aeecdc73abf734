#include "loader/pickle.h"

#include "loader/identify.h"

/* What follows each opcode of protocols 0 to 5. */
static const struct operand {
  const char *opcodes;
  uint8_t lines, fixed_size, length_size;
  bool is_bytes;
} operands[] = {
    {.opcodes = "(.012NQRabd}el]ost)u\x81\x85\x86\x87\x88\x89\x8f\x90\x91\x92\x93\x94\x97\x98"},
    {"Khq\x80\x82", .fixed_size = 1},
    {"M\x83", .fixed_size = 2},
    {"Jjr\x84", .fixed_size = 4},
    {"G\x95", .fixed_size = 8},
    {"U\x8a\x8c", .length_size = 1},
    {"TX\x8b", .length_size = 4},
    {"\x8d", .length_size = 8},
    {"C", .length_size = 1, .is_bytes = true},
    {"B", .length_size = 4, .is_bytes = true},
    {"\x8e\x96", .length_size = 8, .is_bytes = true},
    {"FILPSVgp", .lines = 1},
    {"ci", .lines = 2},
};

/* `out_bytes` is empty unless the instruction pushes a bytes object. */
static bool take_instruction(xlagpu_span *rest, uint8_t *out_opcode, xlagpu_span *out_bytes) {
  xlagpu_span taken;
  if (!xlagpu_span_take(rest, 1, &taken) || !taken.data[0]) return false;
  *out_opcode = taken.data[0];
  const struct operand *operand = operands;
  while (!strchr(operand->opcodes, *out_opcode)) {
    if (++operand == operands + sizeof operands / sizeof *operands) return false;
  }
  for (unsigned i = 0; i < operand->lines; i++) {
    if (!xlagpu_span_take_until(rest, '\n', &taken)) return false;
  }
  if (!xlagpu_span_take(rest, operand->length_size, &taken)) return false;
  uint64_t size = operand->fixed_size + xlagpu_little_endian(taken.data, taken.size);
  if (!xlagpu_span_take(rest, size, out_bytes)) return false;
  if (!operand->is_bytes) out_bytes->size = 0;
  return true;
}

/* Other bytes objects are arrays and small pickles, whose first bytes can look like anything. */
static bool holds_executable(xlagpu_span bytes) {
  xlagpu_format format = xlagpu_identify(bytes);
  if (format == XLAGPU_FORMAT_PICKLE) return xlagpu_span_find(bytes, XLAGPU_SPAN("xla_executable"));
  return format >= XLAGPU_FORMAT_IFRT;
}

xlagpu_error *xlagpu_pickle_find_executable(xlagpu_span pickle, xlagpu_span *out_payload) {
  size_t count = 0;
  for (uint8_t opcode = 0; opcode != '.';) {
    xlagpu_span bytes;
    if (!take_instruction(&pickle, &opcode, &bytes)) {
      return XLAGPU_DAMAGED("the pickle is cut short or damaged");
    }
    if (bytes.size && holds_executable(bytes)) {
      *out_payload = bytes;
      count++;
    }
  }
  if (count > 1) return XLAGPU_INVALID("the pickle holds %zu executables; save each apart", count);
  if (count) return NULL;
  return XLAGPU_INVALID(
      "this pickle holds no XLA executable as a bytes object (protocol 3 or later)");
}
