/* A constant passes from the HLO through the PTX into the cubin. Either compiler may fold it away
 * or make up another, so a number counts against the PTX only where the HLO and the cubin agree. */
#include "loader/hlo.h"
#include "loader/ptx_check.h"

#define SIGN 0x80000000u

enum { SEARCH_LIMIT = 256 }; /* Each search is linear, so a kernel gets only so many. */

/* Numbers as instructions hold them: 32 bits, the upper half of a float64, or a 16-bit pair. */
typedef struct words {
  xlagpu_arena *arena;
  uint32_t *items;
  size_t count;
  bool out_of_memory;
} words;

typedef struct float_format {
  uint32_t signs, mantissa, one;
} float_format;

static const float_format float32 = {SIGN, 0x007fffff, 0x3f800000};
static const float_format float64 = {SIGN, 0x000fffff, 0x3ff00000};
static const float_format bfloat16_pair = {0x80008000, 0x007f007f, 0x3f803f80};
static const float_format float16_pair = {0x80008000, 0x03ff03ff, 0x3c003c00};

typedef struct survey {
  const xlagpu_code_pair *code;
  words in_ptx, in_hlo;
  bool negates;        /* There is an operation that a compiler could fold into a sign. */
  bool complements;    /* It has one that ptxas could fold into an integer. */
  bool expands;        /* It has one for which ptxas brings in powers of two. */
  bool is_elementwise; /* The fusion needs no index arithmetic or library code. */
} survey;

static void add(words *list, uint32_t word) {
  uint32_t *items = xlagpu_arena_grow(list->arena, list->items, list->count, sizeof word);
  list->out_of_memory |= !items;
  if (!items) return;
  list->items = items;
  items[list->count++] = word;
}

static bool has(const words *list, uint32_t word, uint32_t ignored_bits) {
  for (size_t i = 0; i < list->count; i++) {
    if (!((list->items[i] ^ word) & ~ignored_bits)) return true;
  }
  return false;
}

static uint32_t pair_of(uint64_t half) { return (half & 0xffff) * 0x10001; }

static bool is_power_of_two(uint32_t number) { return !(number & (number - 1)); }

static void survey_ptx(survey *found) {
  xlagpu_span rest = found->code->ptx;
  for (xlagpu_ptx_instruction next; xlagpu_ptx_take_instruction(&rest, &next);) {
    found->complements |= XLAGPU_SPAN_IS(next.name, "not");
    found->negates |= xlagpu_is_among(
        next.name, xlagpu_ptx_has_modifier(&next, "f") ? "sub neg abs copysign" : "xor");
    found->expands |=
        xlagpu_is_among(next.name, "div rem rcp sqrt rsqrt ex2 lg2 sin cos tanh call");
    for (xlagpu_ptx_immediate number; xlagpu_ptx_take_immediate(&next.operands, &number);) {
      add(&found->in_ptx, number.bits);
      if (number.bits >> 32) add(&found->in_ptx, number.bits >> 32);
      /* Compilers trade x <= n for x < n + 1, and a mask for its complement. */
      if (!number.float_size && !xlagpu_is_among(next.name, "add mad mul shl shr mov")) {
        add(&found->in_ptx, number.bits - 1);
        add(&found->in_ptx, number.bits + 1);
      }
      if (xlagpu_ptx_has_modifier(&next, "16")) {
        add(&found->in_ptx, pair_of(number.bits));
        add(&found->in_ptx, pair_of(number.bits >> 16));
        add(&found->in_ptx, number.bits << 16);
      }
    }
  }
}

static bool is_immediate_in(xlagpu_span sass, uint32_t word) {
  for (xlagpu_span next; xlagpu_span_take(&sass, XLAGPU_SASS_SIZE, &next);) {
    unsigned form = xlagpu_sass_form(next.data);
    bool is_arithmetic = !(next.data[1] & 1);
    if (is_arithmetic && (form == XLAGPU_SASS_IMMEDIATE || form == XLAGPU_SASS_IMMEDIATE_ADDEND) &&
        xlagpu_little_endian(next.data + 4, 4) == word)
      return true;
  }
  return false;
}

static bool lacks_float(const survey *found, const float_format *format, uint32_t word) {
  uint32_t magnitude = word & ~format->signs, top_exponent_bits = magnitude >> 26;
  /* Tiny numbers and NaNs look like other fields of an instruction, and 1 has many uses. */
  if (!top_exponent_bits || top_exponent_bits == 0x1f || magnitude == format->one) return false;
  if (!(word & format->mantissa) && found->expands) return false;
  /* ptxas keeps the magnitude of a float64 in a register, and negates it where it is used. */
  bool may_negate = found->negates || format == &float64;
  return !has(&found->in_ptx, word, may_negate ? format->signs : 0) &&
         is_immediate_in(found->code->sass, word);
}

/* ptxas writes shifts as products, so powers of two say nothing. Nor do the numbers that index
 * arithmetic could lead to: all but the large and irregular ones. */
static bool lacks_integer(const survey *found, uint32_t word) {
  bool is_no_index = __builtin_popcount(word >> 24) % 8 && __builtin_popcount(word ^ word << 1) > 8;
  return (found->is_elementwise || is_no_index) && !found->complements && !is_power_of_two(word) &&
         !is_power_of_two(-word) && !has(&found->in_ptx, word, 0) &&
         !has(&found->in_ptx, -word, 0) && is_immediate_in(found->code->sass, word);
}

static bool lacks(survey *found, xlagpu_type type, uint64_t bits) {
  switch (type) {
    case XLAGPU_F32: add(&found->in_hlo, bits); return lacks_float(found, &float32, bits);
    case XLAGPU_F64:
      add(&found->in_hlo, bits >> 32);
      return lacks_float(found, &float64, bits >> 32);
    case XLAGPU_BF16:
      add(&found->in_hlo, bits << 16);
      return lacks_float(found, &float32, bits << 16) ||
             lacks_float(found, &bfloat16_pair, pair_of(bits));
    case XLAGPU_F16: return lacks_float(found, &float16_pair, pair_of(bits));
    case XLAGPU_S32:
    case XLAGPU_U32:
    case XLAGPU_S64:
    case XLAGPU_U64: add(&found->in_hlo, bits); return lacks_integer(found, bits);
    default: return false;
  }
}

static xlagpu_error *check_hlo_constants(survey *found, xlagpu_arena *arena) {
  const Xlagpu__HloComputation *fusion = found->code->fusion;
  for (size_t i = 0, searches = 0; i < fusion->n_instructions && searches < SEARCH_LIMIT; i++) {
    xlagpu_type type;
    uint64_t bits;
    XLAGPU_RETURN_IF_ERROR(xlagpu_hlo_scalar(fusion->instructions[i], arena, &type, &bits));
    searches += type != 0;
    if (type && lacks(found, type, bits)) {
      return XLAGPU_INVALID("it lacks the value of %.100s, which the HLO and the cubin have",
                            fusion->instructions[i]->name);
    }
  }
  return NULL;
}

/* Anywhere: a number can also be in a constant bank, or straddle an instruction's fields. */
static bool is_anywhere_in(xlagpu_span cubin, uint32_t word) {
  return xlagpu_span_find(cubin, (xlagpu_span){(const uint8_t *)&word, sizeof word});
}

static bool is_stray(const survey *found, const xlagpu_ptx_instruction *instruction,
                     xlagpu_ptx_immediate number) {
  bool is_wide = number.float_size == 8;
  uint32_t word = is_wide ? number.bits >> 32 : number.bits;

  if ((word >> 23 & 0xff) == 0xff || xlagpu_ptx_is_zero(number)) return false;
  /* A factor that is a power of two can become a modifier, and library code has many. */
  if (xlagpu_ptx_is_round(number) && !xlagpu_is_among(instruction->name, "add sub") &&
      !(found->is_elementwise && XLAGPU_SPAN_IS(instruction->name, "mul"))) {
    return false;
  }
  return !has(&found->in_hlo, word, SIGN) && !is_anywhere_in(found->code->cubin, word) &&
         !is_anywhere_in(found->code->cubin, word ^ SIGN);
}

static xlagpu_error *check_ptx_constants(const survey *found) {
  xlagpu_span rest = found->code->ptx;
  size_t searches = 0;
  for (xlagpu_ptx_instruction next;
       searches < SEARCH_LIMIT && xlagpu_ptx_take_instruction(&rest, &next);) {
    if (!xlagpu_is_among(next.name, "add sub mul fma min max setp selp")) continue;
    for (xlagpu_ptx_immediate number; xlagpu_ptx_take_immediate(&next.operands, &number);) {
      if (number.float_size && searches++ < SEARCH_LIMIT && is_stray(found, &next, number)) {
        return XLAGPU_INVALID(
            "it has the constant 0%c%llX, which neither the HLO nor the cubin has",
            number.float_size == 8 ? 'd' : 'f', (unsigned long long)number.bits);
      }
    }
  }
  return NULL;
}

xlagpu_error *xlagpu_ptx_check_constants(const xlagpu_code_pair *code, xlagpu_arena *arena) {
  survey found = {code, .in_ptx.arena = arena, .in_hlo.arena = arena, .is_elementwise = true};
  for (size_t i = 0; i < code->fusion->n_instructions; i++) {
    found.is_elementwise &= xlagpu_is_among(
        xlagpu_span_of(code->fusion->instructions[i]->opcode),
        "parameter constant broadcast tuple convert compare select clamp add subtract multiply "
        "negate abs sign minimum maximum and or xor not shift-left shift-right-logical "
        "shift-right-arithmetic");
  }
  found.negates = xlagpu_fusion_has(code->fusion, "subtract negate");
  survey_ptx(&found);
  if (found.in_ptx.out_of_memory) return xlagpu_error_out_of_memory();
  XLAGPU_RETURN_IF_ERROR(check_hlo_constants(&found, arena));
  if (found.in_hlo.out_of_memory) return xlagpu_error_out_of_memory();
  return code->is_foldable ? NULL : check_ptx_constants(&found);
}
