#include "loader/hlo.h"
#include "loader/ptx_check.h"

/* The architectures whose instruction encodings the checks were tried on. */
enum { FIRST_ARCHITECTURE = 80, LAST_ARCHITECTURE = 121 };

bool xlagpu_fusion_has(const Xlagpu__HloComputation *fusion, const char *opcodes) {
  for (size_t i = 0; i < fusion->n_instructions; i++) {
    if (xlagpu_is_among(xlagpu_span_of(fusion->instructions[i]->opcode), opcodes)) return true;
  }
  return false;
}

/* Such as x % x, in whose library code ptxas can decide comparisons. */
static bool has_degenerate_operation(const Xlagpu__HloComputation *fusion) {
  for (size_t i = 0; i < fusion->n_instructions; i++) {
    const Xlagpu__HloInstruction *instruction = fusion->instructions[i];
    if (instruction->n_operand_ids == 2 &&
        instruction->operand_ids[0] == instruction->operand_ids[1] &&
        !xlagpu_is_among(xlagpu_span_of(instruction->opcode), "add multiply")) {
      return true;
    }
  }
  return false;
}

/* Whether every source is a number, or a register that holds one. */
static bool has_only_constants(xlagpu_span sources, const xlagpu_table *constants) {
  for (xlagpu_span token; xlagpu_ptx_take_token(&sources, &token);) {
    bool is_name = token.data[0] == '%' || token.data[0] == '[' || token.data[0] == '_' ||
                   (unsigned)((token.data[0] | 0x20) - 'a') < 26;
    if (is_name && xlagpu_table_get(constants, token) == XLAGPU_ABSENT) return false;
  }
  return true;
}

/* Triton sets a register to a number before it loads into it. */
static xlagpu_error *forget_loaded(xlagpu_table *known, xlagpu_span token, xlagpu_span rest) {
  do {
    if (xlagpu_table_get(known, token) == XLAGPU_ABSENT) continue;
    XLAGPU_RETURN_IF_ERROR(xlagpu_table_set(known, token, XLAGPU_ABSENT));
  } while (xlagpu_ptx_take_token(&rest, &token) && token.data[0] != '[');
  return NULL;
}

static xlagpu_error *survey(xlagpu_code_pair *code) {
  xlagpu_table *known = &code->known;
  xlagpu_span rest = code->ptx, first;
  for (xlagpu_ptx_instruction next; xlagpu_ptx_take_instruction(&rest, &next);) {
    if (next.label.size) XLAGPU_RETURN_IF_ERROR(xlagpu_table_set(known, next.label, 0));
    if (!xlagpu_ptx_take_token(&next.operands, &first)) continue;
    if (XLAGPU_SPAN_IS(next.name, "bra")) {
      code->has_loop |= xlagpu_table_get(known, first) != XLAGPU_ABSENT;
    } else if (first.data[0] == '%' && has_only_constants(next.operands, known)) {
      /* LLVM folds all that it can, but leaves approximate instructions on constants to ptxas. */
      code->is_foldable |= !XLAGPU_SPAN_IS(next.name, "mov");
      XLAGPU_RETURN_IF_ERROR(xlagpu_table_set(known, first, 0));
    } else if (XLAGPU_SPAN_IS(next.name, "ld")) {
      XLAGPU_RETURN_IF_ERROR(forget_loaded(known, first, next.operands));
    }
  }
  return NULL;
}

static xlagpu_error *compare_code(xlagpu_code_pair *code) {
  code->is_foldable = has_degenerate_operation(code->fusion);
  xlagpu_arena arena = {0};
  xlagpu_error *error = survey(code);
  /* LLVM keeps a remainder's loop even if its result is not used, and ptxas does not. */
  code->is_foldable |= code->has_loop && xlagpu_fusion_has(code->fusion, "remainder");
  if (!error && !code->is_foldable) error = xlagpu_ptx_check_arithmetic(code);
  if (!error) error = xlagpu_ptx_check_constants(code, &arena);
  xlagpu_arena_release(&arena);
  xlagpu_table_release(&code->known);
  return error;
}

xlagpu_error *xlagpu_ptx_check_code(xlagpu_loader *loader, uint32_t kernel, xlagpu_span text,
                                    const xlagpu_ptx_entry *entry, bool *out_confirmed) {
  *out_confirmed = false;
  uint32_t module = loader->kernels[kernel].module;
  const xlagpu_cubin *cubin = &loader->module_facts[module].cubin;
  const xlagpu_cubin_symbol *symbol = xlagpu_cubin_find(cubin, entry->name);
  if (!symbol || cubin->kernel_count != 1) return NULL;
  xlagpu_code_pair code = {
      entry->body, symbol->contents,
      .cubin = {loader->modules[module].cubin, loader->modules[module].cubin_size}};
  const Xlagpu__HloInstruction *origin;
  XLAGPU_RETURN_IF_ERROR(
      xlagpu_hlo_find(loader, xlagpu_span_of(loader->kernel_labels[kernel]), &origin));
  if (!origin || strcmp(origin->opcode, "fusion") != 0) return NULL;
  XLAGPU_RETURN_IF_ERROR(xlagpu_hlo_find_called(loader, origin, &code.fusion));
  /* The bound keeps the work in proportion if many kernels name one large fusion. */
  if (!code.fusion || code.fusion->n_instructions > text.size) return NULL;

  XLAGPU_RETURN_IF_ERROR(xlagpu_ptx_check_fingerprint(loader, text, code.fusion, out_confirmed));
  int architecture = loader->executable->requirements.compute_capability;
  return *out_confirmed || architecture < FIRST_ARCHITECTURE || architecture > LAST_ARCHITECTURE
             ? NULL
             : compare_code(&code);
}
