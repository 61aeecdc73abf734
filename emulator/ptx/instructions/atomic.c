/* atom and red. The blocks of a kernel that has them run one by one, so plain accesses do. */
#include <math.h>

#include "emulator/ptx/instructions/decode.h"
#include "emulator/ptx/machine/access.h"

enum { MOST_WORDS = 4 };

typedef enum update { ADD, MIN, MAX, AND, OR, XOR, INC, DEC, EXCH, CAS } update;

static float flushed(float value) { return fabsf(value) < 0x1p-126f ? copysignf(0, value) : value; }

static uint32_t update_half(update how, ptx_format format, uint32_t old, uint32_t operand) {
  float a = ptx_float(ptx_widen(format, old)), b = ptx_float(ptx_widen(format, operand));
  bool keeps_old = isnan(b) || (a == b ? !signbit(a) == (how == MAX) : how == MAX ? a > b : a < b);
  float value = how == ADD ? a + b : keeps_old ? a : b;
  return ptx_narrow(format, ptx_float_bits(value), PTX_TO_NEAREST, false, 0);
}

static uint64_t update_element(update how, ptx_type type, ptx_space space, uint64_t old,
                               uint64_t operand) {
  if (type == PTX_F64) return ptx_double_bits(ptx_double(old) + ptx_double(operand));
  if (type == PTX_F32) { /* Only shared memory keeps subnormals. */
    float a = ptx_float(old), b = ptx_float(operand);
    return ptx_canonical_bits(space == PTX_SHARED ? a + b : flushed(flushed(a) + flushed(b)));
  }
  if (ptx_bits(type) == 16) return update_half(how, ptx_formats[type], old, operand);
  uint64_t sign = (uint64_t)ptx_is_signed(type) << (ptx_bits(type) - 1);
  switch (how) {
    case MIN: return (old ^ sign) < (operand ^ sign) ? old : operand;
    case MAX: return (old ^ sign) > (operand ^ sign) ? old : operand;
    case AND: return old & operand;
    case OR: return old | operand;
    case XOR: return old ^ operand;
    case INC: return old >= operand ? 0 : old + 1;
    case DEC: return !old || old > operand ? operand : old - 1;
    default: return old + operand;
  }
}

/* `option` holds these. The list holds the words of the result, then those of each source. */
typedef struct atomic_form {
  uint8_t how, element, size;
} atomic_form;

static void update_memory(atomic_form form, ptx_space space, uint8_t *memory,
                          uint32_t sources[2][MOST_WORDS]) {
  if (form.how >= EXCH) {
    if (form.how == EXCH || memcmp(memory, sources[0], form.size) == 0)
      memcpy(memory, sources[form.how == CAS], form.size);
    return;
  }
  size_t step = ptx_bits(form.element) / 8;
  for (size_t offset = 0; offset < form.size; offset += step) {
    uint64_t old = 0, operand = 0;
    memcpy(&old, memory + offset, step);
    memcpy(&operand, (const uint8_t *)sources[0] + offset, step);
    uint64_t updated = update_element(form.how, form.element, space, old, operand);
    memcpy(memory + offset, &updated, step);
  }
}

static void run_atomic(ptx_warp *warp, const ptx_instruction *instruction, ptx_mask lanes) {
  atomic_form form;
  memcpy(&form, &instruction->option, sizeof form);
  size_t count = instruction->list_result_count;
  ptx_access access;
  ptx_access_start(&access, lanes, form.size, true);
  while (ptx_access_next(warp, instruction, &access)) {
    if (access.space == PTX_LOCAL)
      ptx_fault(warp, instruction, access.lanes, PTX_ILLEGAL_ADDRESS, "atomic on local memory");
    ptx_access_check_written(warp, instruction, &access);
    PTX_EACH_LANE_IN(lane, access.lanes) {
      uint32_t old[MOST_WORDS] = {0}, sources[2][MOST_WORDS] = {{0}};
      uint8_t *memory = access.bytes + access.offsets[lane];
      for (size_t i = count; i < instruction->list_count; i++)
        sources[i >= 2 * count][i & (count - 1)] = ptx_row(warp, instruction->list[i])[lane];
      memcpy(old, memory, form.size);
      update_memory(form, access.space, memory, sources);
      for (size_t i = 0; i < count; i++) ptx_row(warp, instruction->list[i])[lane] = old[i];
    }
  }
}

static ptx_type expect_atomic_type(ptx_parser *parser, update how, bool is_vector) {
  const ptx_type_set bits = PTX_SET(B32) | PTX_SET(B64);
  const ptx_type_set scalars[] = {
      [ADD] = PTX_WORD_TYPES | PTX_SET(U64) | PTX_FLOAT_TYPES | PTX_HALF_TYPES,
      [MIN] = PTX_LONG_TYPES,
      [MAX] = PTX_LONG_TYPES,
      [AND] = bits,
      [OR] = bits,
      [XOR] = bits,
      [INC] = PTX_SET(U32),
      [DEC] = PTX_SET(U32),
      [EXCH] = bits | PTX_SET(B128),
      [CAS] = PTX_BIT_TYPES | PTX_SET(B128)};
  ptx_type_set vectors = how > MAX ? 0 : PTX_HALF_TYPES | (how == ADD ? PTX_SET(F32) : 0);
  ptx_type type = ptx_expect_type(parser, is_vector ? vectors : scalars[how]);
  if (ptx_is_in(type, PTX_HALF_TYPES)) ptx_expect_choice(parser, "noftz");
  ptx_require(parser, is_vector || type == PTX_B128 || ptx_element(type) == PTX_BF16, 90);
  return type;
}

static void decode_atomic(ptx_parser *parser, int has_result) {
  ptx_take(parser, has_result ? "relaxed acquire release acq_rel" : "relaxed release");
  ptx_take_scope(parser);
  size_t count = (size_t)1 << (ptx_take_choice(parser, "v2 v4 v8") + 1);
  ptx_space space = ptx_take_space(parser, 1 << PTX_GLOBAL | (count == 1) << PTX_SHARED);
  update how = ptx_expect_choice(parser, "add min max and or xor inc dec exch cas");
  ptx_type type = expect_atomic_type(parser, how, count > 1);
  size_t size = count * ptx_bits(type) / 8, source_count = how == CAS ? 2 : 1;
  ptx_forbid(parser, size > MOST_WORDS * sizeof(uint32_t) || (how >= EXCH && !has_result));
  ptx_expect_operands(parser, has_result + 1 + source_count + ptx_take_cache_hint(parser));

  ptx_instruction access = ptx_access_at(parser, ptx_operand_at(parser, has_result), space);
  ptx_mark_shared_access(parser, &access);
  access.effect = run_atomic;
  memcpy(&access.option, &(atomic_form){how, ptx_element(type), size}, sizeof(atomic_form));
  ptx_slot words[3 * MOST_WORDS];
  size_t word_count = (size + 3) / 4;
  ptx_add_temporary_words(parser, type, word_count, words);
  for (size_t i = 1; i <= source_count; i++)
    ptx_pack(parser, ptx_items(parser, ptx_operand_at(parser, has_result + i), count), count, type,
             false, words + i * word_count);
  ptx_emit_with_list(parser, access, words, (1 + source_count) * word_count, word_count);
  if (has_result && ptx_operand_at(parser, 0)->kind != PTX_OPERAND_SINK)
    ptx_unpack(parser, ptx_items(parser, ptx_operand_at(parser, 0), count), count, type, false,
               words);
}

const ptx_opcode ptx_atomic_opcodes[] = {
    {"atom", decode_atomic, true}, {"red", decode_atomic, false}, {0}};
