#include "loader/identify.h"

#include "loader/message.h"
#include "loader/riegeli.h"

#define FIELD(number) ((uint32_t)1 << (number))
#define COMPILE_IT "; compile it with JAX first, as xlagpu.export does"

enum { FIRST_FIELD_TAG = 0x0a };

/* Which of the fields under 32 a message has. */
typedef struct outline {
  uint32_t with_length, numbers;
  xlagpu_span first; /* The value of field 1. */
  bool whole;
} outline;

static outline outline_of(xlagpu_span rest) {
  outline found = {0};
  for (xlagpu_field field; xlagpu_field_take(&rest, &field);) {
    bool has_length = field.wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    uint32_t bit = FIELD(field.number < 32 ? field.number : 0);
    *(has_length ? &found.with_length : &found.numbers) |= bit;
    if (field.number == 1) found.first = field.value;
  }
  found.whole = !rest.size;
  return found;
}

static bool has_all(uint32_t fields, uint32_t wanted) { return (fields & wanted) == wanted; }

static bool is_hlo_module(xlagpu_span bytes) {
  outline fields = outline_of(bytes);
  return fields.whole && has_all(fields.with_length, FIELD(1) | FIELD(2) | FIELD(3) | FIELD(4)) &&
         fields.numbers & (FIELD(5) | FIELD(6));
}

/* A length, then metadata that names the runtime in field 2, after at most a version. */
static bool has_ifrt_header(xlagpu_span rest) {
  uint64_t size;
  xlagpu_field field;
  if (!xlagpu_span_take_varint(&rest, &size) || !xlagpu_field_take(&rest, &field)) return false;
  if (field.number == 1 && !xlagpu_field_take(&rest, &field)) return false;
  return field.number == 2 && xlagpu_span_equals(field.value, XLAGPU_SPAN("pjrt_ifrt"));
}

static xlagpu_format identify_by_magic(xlagpu_span bytes) {
  /* First, as its length can look like any of the short signatures. */
  if (has_ifrt_header(bytes)) return XLAGPU_FORMAT_IFRT;
  if (xlagpu_span_starts_with(bytes, XLAGPU_SPAN(XLAGPU_RIEGELI_MAGIC)))
    return XLAGPU_FORMAT_RIEGELI;
  if (xlagpu_span_starts_with(bytes, XLAGPU_SPAN("PK\3\4"))) return XLAGPU_FORMAT_ZIP;
  if (xlagpu_span_starts_with(bytes, XLAGPU_SPAN("\x28\xb5\x2f\xfd"))) return XLAGPU_FORMAT_ZSTD;
  if (xlagpu_span_starts_with(bytes, XLAGPU_SPAN("\x1f\x8b\x08"))) return XLAGPU_FORMAT_ZLIB;
  if (bytes.size < 2) return XLAGPU_FORMAT_OTHER;
  unsigned first = bytes.data[0], second = bytes.data[1];
  if (first == 0x78 && (first << 8 | second) % 31 == 0) return XLAGPU_FORMAT_ZLIB;
  if (first == 0x80 && second >= 2 && second <= 5) return XLAGPU_FORMAT_PICKLE;
  return XLAGPU_FORMAT_OTHER;
}

/* The messages have no signature, but each has fields that the others lack. */
static xlagpu_format identify_executable(outline fields) {
  if (!fields.whole) return XLAGPU_FORMAT_OTHER;
  if (fields.numbers & FIELD(5)) {
    return has_all(fields.with_length, FIELD(1) | FIELD(2) | FIELD(6))
               ? XLAGPU_FORMAT_CPU_EXECUTABLE
               : XLAGPU_FORMAT_OTHER;
  }
  if (has_all(fields.with_length, FIELD(6) | FIELD(9))) return XLAGPU_FORMAT_GPU_EXECUTABLE;
  if (has_all(fields.with_length, FIELD(1) | FIELD(2)) && fields.with_length < FIELD(6) &&
      is_hlo_module(outline_of(fields.first).first)) {
    return XLAGPU_FORMAT_LEGACY_GPU_EXECUTABLE;
  }
  return XLAGPU_FORMAT_OTHER;
}

xlagpu_format xlagpu_identify(xlagpu_span bytes) {
  xlagpu_format format = identify_by_magic(bytes);
  if (format != XLAGPU_FORMAT_OTHER) return format;
  outline fields = outline_of(bytes);
  bool holds_executable = identify_by_magic(fields.first) == XLAGPU_FORMAT_RIEGELI ||
                          identify_executable(outline_of(fields.first)) != XLAGPU_FORMAT_OTHER;
  return holds_executable ? XLAGPU_FORMAT_EXECUTABLE_AND_OPTIONS : identify_executable(fields);
}

bool xlagpu_could_begin_executable(xlagpu_span head) {
  /* A message starts with the HLO or, lacking that, with some field up to the compute capability.
   */
  uint8_t tag = head.data[0];
  return identify_by_magic(head) != XLAGPU_FORMAT_OTHER ||
         (tag % 8 == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED && tag / 8 >= 1 && tag / 8 <= 6);
}

static const char *describe(xlagpu_span bytes) {
  static const struct {
    const char *mark;
    size_t within; /* How far into the file it may start. */
    const char *description;
  } marks[] = {
      {"version https://git-lfs", 0, "a Git LFS pointer; run `git lfs pull` to fetch the file"},
      {"ML\xefR", 0, "StableHLO (MLIR bytecode)" COMPILE_IT},
      {"module @", 4096, "StableHLO text" COMPILE_IT},
      {"HloModule ", 0, "HLO text" COMPILE_IT},
      {"\x93NUMPY", 0, "a NumPy array"},
      {"\177ELF", 0, "an ELF file, such as a cubin or a shared library"},
      {"\n.version ", 512, "PTX"},
      {"<!DOCTYPE html", 16, "a web page"},
      {"<!doctype html", 16, "a web page"},
      {"<html", 16, "a web page"},
      {"{\"", 8, "JSON or a safetensors file"},
      {"ustar", 257, "a tar archive; unpack it first"},
      {"\3757zXZ", 0, "compressed with xz; unpack it first"},
      {"hlo_module_with_config {", 0, "an executable as text, and xlagpu reads the binary form"},
      {"\xef\xbf\xbd", 16, "binary data that was damaged by being saved as text"},
      /* A FlatBuffer has no signature, but this one holds a portable artifact. */
      {"ML\xefR", 1 << 20, "a jax.export file, which holds StableHLO" COMPILE_IT},
  };
  for (size_t i = 0; i < sizeof marks / sizeof *marks; i++) {
    xlagpu_span mark = xlagpu_span_of(marks[i].mark), head = bytes;
    if (head.size > marks[i].within + mark.size) head.size = marks[i].within + mark.size;
    if (xlagpu_span_find(head, mark)) return marks[i].description;
  }
  if (is_hlo_module(bytes) || is_hlo_module(outline_of(bytes).first))
    return "an HLO proto" COMPILE_IT;
  return NULL;
}

xlagpu_error *xlagpu_explain_other(xlagpu_span bytes) {
  if (!bytes.size) return XLAGPU_INVALID("the file is empty");
  const char *description = describe(bytes);
  if (description) return XLAGPU_INVALID("this is not an XLA executable: it is %s", description);
  if (bytes.data[0] == FIRST_FIELD_TAG && !outline_of(bytes).whole) {
    return XLAGPU_DAMAGED("the file is cut short or damaged, or is not an XLA executable");
  }
  return XLAGPU_INVALID("this is not an XLA executable, in any container that xlagpu knows");
}
