/* Compares how many floating-point operations of each kind the PTX and the machine code have.
 * ptxas may not reassociate them, so it only drops redundant ones, or adds some where it expands an
 * instruction or unrolls a loop. An edit turns one kind into another. */
#include "loader/ptx_check.h"

typedef enum operation {
  ADD,
  SUBTRACT,
  MULTIPLY,
  FUSED,
  ADD_64,
  SUBTRACT_64,
  MULTIPLY_64,
  MINIMUM,
  MAXIMUM,
  FLOOR,
  CEILING,
  EXPONENTIAL,
  ROOT,
  RECIPROCAL_ROOT,
  RECIPROCAL,
  OPERATION_COUNT,
  NONE = OPERATION_COUNT,
} operation;

#define BY_REDUCER " reduce reduce-window scatter scan dot fusion"

/* A name for each, then any other HLO opcodes that can bring it in. */
static const char *const opcodes[OPERATION_COUNT] = {
    [ADD] = "add" BY_REDUCER,
    [SUBTRACT] = "subtract",
    [MULTIPLY] = "multiply" BY_REDUCER,
    [FUSED] = "multiply-add exponential log log-plus-one power sine cosine tan atan2 erf",
    [ADD_64] = "add" BY_REDUCER,
    [SUBTRACT_64] = "subtract",
    [MULTIPLY_64] = "multiply" BY_REDUCER,
    [MINIMUM] = "minimum clamp" BY_REDUCER,
    [MAXIMUM] = "maximum clamp" BY_REDUCER,
    [FLOOR] = "floor",
    [CEILING] = "ceil",
    [EXPONENTIAL] = "exponential power",
    [ROOT] = "sqrt",
    [RECIPROCAL_ROOT] = "rsqrt",
    [RECIPROCAL] = "divide tanh",
};

#define NAME_OF(kind) (int)strcspn(opcodes[kind], " "), opcodes[kind] /* For "%.*s". */

#define KIND(operation) (1u << (operation))
enum {
  SUMS = KIND(ADD) | KIND(SUBTRACT),
  SUMS_64 = KIND(ADD_64) | KIND(SUBTRACT_64),
  ANY = KIND(OPERATION_COUNT) - 1,
  LONG_EXPANSION = 1000,
  SHORT_CODE_SIZE = 1024 * XLAGPU_SASS_SIZE,
};

/* An instruction becomes one `certain` operation, and up to `count` of each `possible` one. With a
 * source that is 0 or a power of two it may become a `cheaper` one, or merge with its neighbour. */
typedef struct translation {
  const char *names, *modifier;
  operation certain;
  unsigned cheaper, possible, count;
} translation;

/* The first row that matches applies. */
static const translation translations[] = {
    {"selp", ".f32", NONE, .possible = KIND(MINIMUM) | KIND(MAXIMUM), .count = 1},
    {"ld st mov selp setp set shfl copysign testp mma wgmma", "", .certain = NONE},
    {"add", ".rn.f32", .certain = ADD},
    {"sub", ".rn.f32", .certain = SUBTRACT},
    {"mul", ".rn.f32", MULTIPLY, .cheaper = SUMS},
    {"fma", ".f32", FUSED, .cheaper = SUMS | KIND(MULTIPLY)},
    {"min", ".f32", MINIMUM, SUMS, KIND(MINIMUM), 1}, /* It may have three sources. */
    {"max", ".f32", MAXIMUM, SUMS, KIND(MAXIMUM), 1},
    {"add", ".rn.f64", .certain = ADD_64},
    {"sub", ".rn.f64", .certain = SUBTRACT_64},
    {"mul", ".rn.f64", MULTIPLY_64, .cheaper = SUMS_64},
    {"fma", ".f64", NONE, .cheaper = SUMS_64 | KIND(MULTIPLY_64)},
    {"neg abs", ".f32", NONE, .possible = SUMS, .count = 1},
    {"neg abs", ".f64", NONE, .possible = SUMS_64, .count = 1},
    {"cvt", ".rmi.f32.f32", .certain = FLOOR},
    {"cvt", ".rpi.f32.f32", .certain = CEILING},
    {"cvt", ".rmi", NONE, .possible = KIND(FLOOR), .count = 1},
    {"cvt", ".rpi", NONE, .possible = KIND(CEILING), .count = 1},
    {"cvt", ".sat", NONE, .possible = SUMS, .count = 1},
    {"cvt", "", .certain = NONE},
    {"ex2", ".ftz.f32", .certain = EXPONENTIAL},
    {"ex2", ".f32", EXPONENTIAL, .possible = KIND(MULTIPLY), .count = 2},
    {"sqrt", ".approx.f32", ROOT, .possible = KIND(MULTIPLY), .count = 2},
    {"rsqrt", ".approx.f32", RECIPROCAL_ROOT, .possible = KIND(MULTIPLY), .count = 2},
    {"rcp", ".approx.ftz.f32", .certain = RECIPROCAL},
    {"rcp", ".approx.f32", RECIPROCAL, .possible = KIND(MULTIPLY), .count = 2},
    {"div", ".full.f32", RECIPROCAL, .possible = KIND(MULTIPLY), .count = 5},
};

typedef struct census {
  size_t least[OPERATION_COUNT + 1], most[OPERATION_COUNT + 1]; /* That the PTX accounts for. */
  size_t found[OPERATION_COUNT + 1];                            /* In the machine code. */
  unsigned blurred; /* Sums whose signs may have moved, so that adds and subtracts count alike. */
} census;

static const translation *translate(const xlagpu_ptx_instruction *instruction) {
  static const translation integer = {.certain = NONE};
  static const translation unknown = {.certain = NONE, .possible = ANY, .count = LONG_EXPANSION};
  bool is_float =
      xlagpu_ptx_has_modifier(instruction, ".f") || xlagpu_ptx_has_modifier(instruction, ".bf");
  if (!is_float) return xlagpu_is_among(instruction->name, "div rem call") ? &unknown : &integer;
  if (xlagpu_ptx_has_modifier(instruction, "f32x2")) return &unknown;
  for (size_t i = 0; i < sizeof translations / sizeof *translations; i++) {
    if (xlagpu_is_among(instruction->name, translations[i].names) &&
        xlagpu_ptx_has_modifier(instruction, translations[i].modifier)) {
      return &translations[i];
    }
  }
  return &unknown;
}

static void allow(census *counts, unsigned kinds, unsigned count) {
  for (unsigned kind = 0; kinds >> kind; kind++) counts->most[kind] += (kinds >> kind & 1) * count;
}

static bool reads_known_register(const xlagpu_code_pair *code, xlagpu_span operands) {
  xlagpu_ptx_skip_past(&operands, XLAGPU_SPAN(","));
  for (xlagpu_span token; xlagpu_ptx_take_token(&operands, &token);) {
    if (xlagpu_table_get(&code->known, token) != XLAGPU_ABSENT) return true;
  }
  return false;
}

static void count_instruction(const xlagpu_code_pair *code, xlagpu_ptx_instruction *instruction,
                              census *counts) {
  const translation *row = translate(instruction);
  allow(counts, row->possible, row->count);
  if (XLAGPU_SPAN_IS(instruction->name, "neg")) counts->blurred |= row->possible;
  if (row->certain == NONE && !row->cheaper) return;
  unsigned as_subtraction = KIND(row->certain) & (KIND(SUBTRACT) | KIND(SUBTRACT_64));
  bool may_change = reads_known_register(code, instruction->operands);
  if (may_change) counts->blurred |= as_subtraction;
  for (xlagpu_ptx_immediate number; xlagpu_ptx_take_immediate(&instruction->operands, &number);) {
    may_change |= row->cheaper ? xlagpu_ptx_is_round(number) : xlagpu_ptx_is_zero(number);
    if (instruction->operands.size) continue;
    /* Subtracting a number is adding its negative, and dividing by one is multiplying. */
    counts->blurred |= as_subtraction;
    may_change |= row->certain == RECIPROCAL;
  }
  allow(counts, row->cheaper, may_change);
  counts->most[row->certain]++;
  counts->least[row->certain] += !may_change;
}

static unsigned bits_at(const uint8_t *sass, unsigned first, unsigned count) {
  return xlagpu_little_endian(sass + first / 8, 2) >> first % 8 & ((1u << count) - 1);
}

/* Where the second source's sign lies depends on the form, and only two forms are told apart. */
static operation classify_sum(const uint8_t *sass, operation add, operation subtract,
                              unsigned second_sign, census *counts) {
  unsigned form = xlagpu_sass_form(sass);
  if (form != XLAGPU_SASS_REGISTERS && form != XLAGPU_SASS_IMMEDIATE_ADDEND)
    counts->blurred |= KIND(subtract);
  bool negates_second = form == XLAGPU_SASS_REGISTERS && bits_at(sass, second_sign, 1);
  return bits_at(sass, 72, 1) != negates_second ? subtract : add;
}

/* NVIDIA does not publish the encodings. These are what ptxas makes of single instructions. */
static operation classify(const uint8_t *sass, census *counts) {
  static const operation by_rounding[4] = {NONE, FLOOR, CEILING, NONE};
  static const operation by_function[16] = {
      NONE, NONE, EXPONENTIAL, NONE, RECIPROCAL, RECIPROCAL_ROOT, NONE, NONE, ROOT, NONE, NONE,
      NONE, NONE, NONE,        NONE, NONE};
  switch (bits_at(sass, 0, 9)) {
    case 0x009: return bits_at(sass, 90, 1) ? MAXIMUM : MINIMUM;
    case 0x020: return MULTIPLY;
    case 0x021: return classify_sum(sass, ADD, SUBTRACT, 63, counts);
    case 0x023: return FUSED;
    case 0x028: return MULTIPLY_64;
    case 0x029: return classify_sum(sass, ADD_64, SUBTRACT_64, 75, counts);
    case 0x107: return by_rounding[bits_at(sass, 78, 2)];
    case 0x108: return by_function[bits_at(sass, 74, 4)];
    default: return NONE;
  }
}

static void merge_if_blurred(census *counts, operation subtract, operation add) {
  size_t *columns[] = {counts->least, counts->most, counts->found};
  for (size_t i = 0; counts->blurred & KIND(subtract) && i < 3; i++) {
    columns[i][add] += columns[i][subtract];
    columns[i][subtract] = 0;
  }
}

/* A kind that is wholly absent from one side counts only if the HLO agrees with the cubin. */
static xlagpu_error *check_absence(const xlagpu_code_pair *code, const census *counts,
                                   operation kind) {
  bool only_in_ptx = counts->least[kind] && !counts->found[kind];
  bool only_in_cubin = counts->found[kind] && !counts->most[kind];
  if (!(only_in_ptx || only_in_cubin) ||
      xlagpu_fusion_has(code->fusion, opcodes[kind]) != only_in_cubin) {
    return NULL;
  }
  return XLAGPU_INVALID("it %s the operation %.*s, unlike the HLO and the cubin",
                        only_in_ptx ? "has" : "lacks", NAME_OF(kind));
}

xlagpu_error *xlagpu_ptx_check_arithmetic(const xlagpu_code_pair *code) {
  census counts = {0};
  xlagpu_span rest = code->ptx;
  for (xlagpu_ptx_instruction next; xlagpu_ptx_take_instruction(&rest, &next);)
    count_instruction(code, &next, &counts);
  rest = code->sass;
  for (xlagpu_span next; xlagpu_span_take(&rest, XLAGPU_SASS_SIZE, &next);) {
    operation kind = classify(next.data, &counts);
    counts.found[kind]++;
  }
  merge_if_blurred(&counts, SUBTRACT, ADD);
  merge_if_blurred(&counts, SUBTRACT_64, ADD_64);
  operation extra = NONE, missing = NONE;
  for (operation kind = 0; kind < OPERATION_COUNT; kind++) {
    XLAGPU_RETURN_IF_ERROR(check_absence(code, &counts, kind));
    if (counts.least[kind] > counts.found[kind]) extra = kind;
    if (counts.found[kind] > counts.most[kind]) missing = kind;
  }
  /* In loops and long code, ptxas may repeat operations while it drops others. */
  if (extra == NONE || missing == NONE || code->has_loop || code->sass.size > SHORT_CODE_SIZE ||
      !xlagpu_fusion_has(code->fusion, opcodes[missing])) {
    return NULL;
  }
  return XLAGPU_INVALID("it has the operation %.*s where the cubin has %.*s", NAME_OF(extra),
                        NAME_OF(missing));
}
