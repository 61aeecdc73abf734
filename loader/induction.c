#include "loader/induction.h"

#include "loader/hlo.h"

enum { STEP_LIMIT = 1 << 24, INSTRUCTION_LIMIT = 256, OPERAND_LIMIT = 3 };

typedef struct step {
  const Xlagpu__HloInstruction *instruction;
  const struct step *operands[OPERAND_LIMIT];
  int64_t value;
} step;

typedef struct function {
  step *steps; /* Operands before their users. */
  size_t count;
  const step *root; /* NULL if it cannot be evaluated. */
} function;

static bool is_opcode(const step *current, const char *opcodes) {
  return xlagpu_is_among(xlagpu_span_of(current->instruction->opcode), opcodes);
}

static const step *find_step(const function *body, int64_t id) {
  for (size_t i = 0; i < body->count; i++) {
    if ((uint32_t)body->steps[i].instruction->id == (uint32_t)id) return &body->steps[i];
  }
  return NULL;
}

static bool link_step(const function *body, step *current) {
  const Xlagpu__HloInstruction *instruction = current->instruction;
  int arity = is_opcode(current, "parameter constant")                              ? 0
              : is_opcode(current, "convert copy bitcast reshape negate")           ? 1
              : is_opcode(current, "add subtract multiply minimum maximum compare") ? 2
              : is_opcode(current, "select clamp")                                  ? 3
                                                                                    : -1;
  xlagpu_type type = instruction->shape ? instruction->shape->element_type : 0;
  if ((int)instruction->n_operand_ids != arity || type < XLAGPU_PRED || type > XLAGPU_U32)
    return false;
  for (int i = 0; i < OPERAND_LIMIT; i++) {
    current->operands[i] = i < arity ? find_step(body, instruction->operand_ids[i]) : current;
    if (!current->operands[i]) return false;
  }
  return true;
}

static xlagpu_error *prepare(xlagpu_loader *loader, ProtobufCBinaryData field, function *out_body) {
  *out_body = (function){0};
  Xlagpu__HloModuleWithConfig *proto;
  XLAGPU_RETURN_IF_ERROR(xlagpu_message_decode(&xlagpu__hlo_module_with_config__descriptor,
                                               xlagpu_bytes(field), NULL, &loader->scratch,
                                               &proto));
  loader->induction_steps += xlagpu_bytes(field).size;
  if (!proto->hlo_module || proto->hlo_module->n_computations != 1) return NULL;
  Xlagpu__HloComputation *entry;
  XLAGPU_RETURN_IF_ERROR(xlagpu_hlo_computation(loader, proto->hlo_module, 0, &entry));
  if (entry->n_instructions > INSTRUCTION_LIMIT) return NULL;
  out_body->steps = XLAGPU_ARENA_NEW(&loader->scratch, step, entry->n_instructions);
  if (!out_body->steps) return xlagpu_error_out_of_memory();
  for (; out_body->count < entry->n_instructions; out_body->count++) {
    step *current = &out_body->steps[out_body->count];
    current->instruction = entry->instructions[out_body->count];
    xlagpu_type type;
    uint64_t bits = 0;
    XLAGPU_RETURN_IF_ERROR(xlagpu_hlo_scalar(current->instruction, &loader->scratch, &type, &bits));
    current->value = bits;
    if (!link_step(out_body, current) || (is_opcode(current, "constant") && !type)) return NULL;
  }
  out_body->root = find_step(out_body, entry->root_id);
  return NULL;
}

static int64_t compute(const step *current, int64_t argument) {
  int64_t first = current->operands[0]->value, second = current->operands[1]->value,
          third = current->operands[2]->value;
  if (is_opcode(current, "parameter")) return argument;
  if (is_opcode(current, "negate")) return -(uint64_t)first;
  if (is_opcode(current, "add")) return (uint64_t)first + second;
  if (is_opcode(current, "subtract")) return (uint64_t)first - second;
  if (is_opcode(current, "multiply")) return (uint64_t)first * second;
  if (is_opcode(current, "select")) return first ? second : third;
  if (is_opcode(current, "compare")) {
    const char *true_for = first < second ? "LT LE NE" : first > second ? "GT GE NE" : "EQ LE GE";
    return xlagpu_is_among(xlagpu_span_of(current->instruction->comparison_direction), true_for);
  }
  int64_t larger = first > second ? first : second;
  if (is_opcode(current, "maximum")) return larger;
  if (is_opcode(current, "minimum")) return first < second ? first : second;
  if (is_opcode(current, "clamp")) return larger < third ? larger : third;
  return first;
}

static int64_t wrap(int64_t value, xlagpu_type type) {
  if (type == XLAGPU_PRED) return value != 0;
  unsigned spare_bits = 64 - xlagpu_type_bits(type);
  uint64_t shifted = (uint64_t)value << spare_bits;
  return type <= XLAGPU_S64 ? (int64_t)shifted >> spare_bits : (int64_t)(shifted >> spare_bits);
}

static int64_t evaluate(const function *body, int64_t argument) {
  for (step *current = body->steps; current < body->steps + body->count; current++) {
    current->value = wrap(compute(current, argument), current->instruction->shape->element_type);
  }
  return body->root->value;
}

xlagpu_error *xlagpu_induction_tabulate(xlagpu_loader *loader,
                                        const Xlagpu__InductionModules *modules, int64_t module,
                                        uint64_t trip_count, int64_t **out_values) {
  *out_values = NULL;
  if (!modules || (uint64_t)module >= modules->n_extracted_offset_modules)
    return XLAGPU_INVALID("it names a missing offset module");
  function start = {0}, update = {0}, offset = {0};
  if (trip_count < STEP_LIMIT && loader->induction_steps < STEP_LIMIT) {
    XLAGPU_RETURN_IF_ERROR(prepare(loader, modules->indvar_init, &start));
    XLAGPU_RETURN_IF_ERROR(prepare(loader, modules->indvar_update, &update));
    XLAGPU_RETURN_IF_ERROR(prepare(loader, modules->extracted_offset_modules[module], &offset));
    loader->induction_steps += trip_count * (update.count + offset.count);
  }
  if (!start.root || !update.root || !offset.root || loader->induction_steps >= STEP_LIMIT) {
    return xlagpu_refuse(
        &loader->refusals,
        "dynamic_slice_thunk whose offsets are too many or too intricate to tabulate");
  }
  int64_t *values = XLAGPU_ARENA_NEW(&loader->scratch, int64_t, trip_count);
  if (!values) return xlagpu_error_out_of_memory();
  int64_t variable = evaluate(&start, 0);
  for (uint64_t trip = 0; trip < trip_count; trip++, variable = evaluate(&update, variable)) {
    values[trip] = evaluate(&offset, variable);
  }
  *out_values = values;
  return NULL;
}
