/* XLA records the HLO that it compiled PTX from: in a file beside it in a dump folder, and from JAX
 * 0.12 in a comment in the PTX. Unlike the PTX, that can be compared instruction by instruction. */
#include "loader/hlo_text.h"
#include "loader/ptx_check.h"

enum { INDENT = 2, NESTING_LIMIT = 16 };

/* The upper half of an id is its computation's, and an operand's id may lack it. */
static xlagpu_span key_of(const int64_t *id) {
  return (xlagpu_span){(const uint8_t *)id, sizeof(uint32_t)};
}

/* The operands are `%name`s, in order. A name that is no instruction's is shorthand. */
static xlagpu_error *check_named_line(xlagpu_loader *loader, const xlagpu_hlo_line *line) {
  const Xlagpu__HloInstruction *instruction, *operand;
  XLAGPU_RETURN_IF_ERROR(xlagpu_hlo_find(loader, line->name, &instruction));
  if (!instruction) return xlagpu_hlo_line_differs(line);
  xlagpu_span rest = line->arguments, name;
  for (size_t i = 0; i < instruction->n_operand_ids && xlagpu_span_take_until(&rest, '%', &name) &&
                     xlagpu_span_take_until(&rest, ',', &name);
       i++) {
    XLAGPU_RETURN_IF_ERROR(xlagpu_hlo_find(loader, name, &operand));
    if (operand && !xlagpu_span_equals(key_of(&operand->id), key_of(&instruction->operand_ids[i])))
      return xlagpu_hlo_line_differs(line);
  }
  return xlagpu_hlo_line_check(loader, line, instruction);
}

/* XLA tags a module with a hash of all of it, which covers what comparing lines leaves out. */
static xlagpu_error *check_module_hash(const xlagpu_loader *loader, xlagpu_span text) {
  xlagpu_span key = XLAGPU_SPAN("fingerprint_before_lhs"), before, hash;
  xlagpu_span ours = xlagpu_bytes(loader->hlo->frontend_attributes);
  const uint8_t *tag = xlagpu_span_find(text, key);
  if (!tag || !xlagpu_span_find(ours, key)) return NULL;
  text = xlagpu_span_after(text, tag - text.data);
  bool is_ours = xlagpu_span_take_until(&text, '"', &before) &&
                 xlagpu_span_take_until(&text, '"', &hash) && xlagpu_span_find(ours, hash);
  return is_ours ? NULL : XLAGPU_INVALID("its fingerprint differs from the executable's");
}

xlagpu_error *xlagpu_check_dumped_hlo(xlagpu_loader *loader, xlagpu_span text) {
  if (!loader->hlo) return NULL;
  XLAGPU_RETURN_IF_ERROR(check_module_hash(loader, text));
  for (xlagpu_span next; xlagpu_span_take_until(&text, '\n', &next);) {
    xlagpu_hlo_line line;
    if (xlagpu_hlo_line_parse(next, &line)) XLAGPU_RETURN_IF_ERROR(check_named_line(loader, &line));
  }
  return NULL;
}

/* A fingerprint names its instructions tmp_0, tmp_1 and so on, operands before their users. It is
 * matched from the root, as the embedded HLO may list them in another order. */
typedef struct numbered_line {
  xlagpu_hlo_line line;
  size_t nested_count; /* The lines that follow, of the computation that it calls. */
  const Xlagpu__HloInstruction *match;
} numbered_line;

typedef struct matching {
  xlagpu_loader *loader;
  const Xlagpu__HloComputation *computation;
  xlagpu_table by_id; /* To the index in `computation`. */
  numbered_line **by_number;
  size_t count;
} matching;

static xlagpu_error *match_computation(xlagpu_loader *loader, numbered_line *lines, size_t count,
                                       const Xlagpu__HloComputation *computation);

static xlagpu_error *pair_up(const matching *state, numbered_line *target, const int64_t *id) {
  size_t index = xlagpu_table_get(&state->by_id, key_of(id));
  const Xlagpu__HloInstruction *found =
      index == XLAGPU_ABSENT ? NULL : state->computation->instructions[index];
  if (!found || (target->match && target->match != found))
    return xlagpu_hlo_line_differs(&target->line);
  target->match = found;
  return NULL;
}

static xlagpu_error *match_line(const matching *state, numbered_line *current) {
  const Xlagpu__HloInstruction *instruction = current->match;
  XLAGPU_RETURN_IF_ERROR(xlagpu_hlo_line_check(state->loader, &current->line, instruction));
  xlagpu_span rest = current->line.arguments, before;
  for (size_t i = 0;
       i < instruction->n_operand_ids && xlagpu_span_take_until(&rest, '_', &before) && rest.size;
       i++) {
    uint64_t number = xlagpu_span_number(rest);
    if (number >= state->count) return xlagpu_hlo_line_differs(&current->line);
    XLAGPU_RETURN_IF_ERROR(pair_up(state, state->by_number[number], &instruction->operand_ids[i]));
  }
  if (instruction->n_called_computation_ids != 1 || !current->nested_count ||
      current->line.indent > NESTING_LIMIT * INDENT)
    return NULL;
  const Xlagpu__HloComputation *called;
  XLAGPU_RETURN_IF_ERROR(xlagpu_hlo_find_called(state->loader, instruction, &called));
  return called ? match_computation(state->loader, current + 1, current->nested_count, called)
                : NULL;
}

static xlagpu_error *match_lines(matching *state, numbered_line *lines, size_t count) {
  for (size_t i = 0; i < state->computation->n_instructions; i++) {
    XLAGPU_RETURN_IF_ERROR(
        xlagpu_table_set(&state->by_id, key_of(&state->computation->instructions[i]->id), i));
  }
  for (size_t i = 0; i < count; i++) {
    if (lines[i].line.indent > lines[0].line.indent) {
      state->by_number[state->count - 1]->nested_count++;
      continue;
    }
    state->by_number[state->count++] = &lines[i];
    if (lines[i].line.is_root)
      XLAGPU_RETURN_IF_ERROR(pair_up(state, &lines[i], &state->computation->root_id));
  }
  for (size_t i = state->count; i--;) {
    if (state->by_number[i]->match) XLAGPU_RETURN_IF_ERROR(match_line(state, state->by_number[i]));
  }
  return NULL;
}

static xlagpu_error *match_computation(xlagpu_loader *loader, numbered_line *lines, size_t count,
                                       const Xlagpu__HloComputation *computation) {
  if (computation->n_instructions > count) return xlagpu_hlo_line_differs(&lines->line);
  matching state = {loader, computation,
                    .by_number = XLAGPU_ARENA_NEW(&loader->scratch, numbered_line *, count)};
  xlagpu_error *error =
      state.by_number ? match_lines(&state, lines, count) : xlagpu_error_out_of_memory();
  xlagpu_table_release(&state.by_id);
  return error;
}

/* The comment is one line, with `\n` between those of the HLO. */
xlagpu_error *xlagpu_ptx_check_fingerprint(xlagpu_loader *loader, xlagpu_span text,
                                           const Xlagpu__HloComputation *fusion,
                                           bool *out_checked) {
  *out_checked = false;
  const uint8_t *start = xlagpu_span_find(text, XLAGPU_SPAN("// Fingerprint: "));
  if (!start) return NULL;
  text = xlagpu_span_after(text, start - text.data);
  xlagpu_span rest = {0}, heading = {0};
  xlagpu_span_take_until(&text, '\n', &rest);
  /* A sort's fingerprint is of one instruction, not of the fusion around it. */
  xlagpu_span_take_until(&rest, '\\', &heading);
  if (!xlagpu_span_ends_with(heading, XLAGPU_SPAN("){"))) return NULL;
  numbered_line *lines = NULL;
  size_t count = 0;
  for (xlagpu_span next; xlagpu_span_take_until(&rest, '\\', &next);) {
    xlagpu_hlo_line line;
    if (!next.size || !xlagpu_hlo_line_parse(xlagpu_span_after(next, 1), &line)) continue;
    lines = xlagpu_arena_grow(&loader->scratch, lines, count, sizeof *lines);
    if (!lines) return xlagpu_error_out_of_memory();
    lines[count++] = (numbered_line){.line = line};
    *out_checked |= line.is_root && line.indent == INDENT;
  }
  return *out_checked ? match_computation(loader, lines, count, fusion) : NULL;
}
