/* The names of the program and its arrays: from an export's manifest, or else from the HLO. */
#include "loader/hlo.h"

static xlagpu_error *apply_names(xlagpu_names names, const char *noun, xlagpu_array_info *arrays,
                                 size_t count) {
  if (!names.items) return NULL;
  if (names.count != count) {
    return XLAGPU_INVALID("the export's manifest names %zu %s, but its executable has %zu",
                          names.count, noun, count);
  }
  for (size_t i = 0; i < count; i++) arrays[i].name = names.items[i];
  return NULL;
}

/* JAX gives a parameter its argument's path as op_name. Some versions escape the quotes in it. */
static xlagpu_error *name_input(xlagpu_loader *loader, xlagpu_span op_name,
                                xlagpu_array_info *input) {
  char *name = xlagpu_arena_allocate(loader->kept, op_name.size + 1, 1);
  if (!name) return xlagpu_error_out_of_memory();
  input->name = name;
  for (size_t i = 0; i < op_name.size; i++) {
    if (!xlagpu_span_starts_with(xlagpu_span_after(op_name, i), XLAGPU_SPAN("\\'"))) {
      *name++ = op_name.data[i];
    }
  }
  return NULL;
}

static xlagpu_error *name_inputs_from_hlo(xlagpu_loader *loader) {
  const Xlagpu__HloComputation *entry;
  XLAGPU_RETURN_IF_ERROR(xlagpu_hlo_find_entry(loader, &entry));
  for (size_t i = 0; entry && i < entry->n_instructions; i++) {
    const Xlagpu__HloInstruction *instruction = entry->instructions[i];
    uint64_t number = instruction->parameter_number;
    if (strcmp(instruction->opcode, "parameter") != 0 || !instruction->metadata ||
        number >= loader->proto->program_shape->n_parameters) {
      continue;
    }
    size_t first = loader->first_inputs[number];
    if (loader->first_inputs[number + 1] != first + 1) continue; /* A tuple or a token. */
    XLAGPU_RETURN_IF_ERROR(
        name_input(loader, xlagpu_bytes(instruction->metadata->op_name), &loader->inputs[first]));
  }
  return NULL;
}

xlagpu_error *xlagpu_load_names(xlagpu_loader *loader) {
  xlagpu_signature *signature = &loader->executable->signature;
  const xlagpu_export *export = &loader->export;
  signature->name =
      export->name ? export->name : xlagpu_keep_text(loader, loader->proto->module_name);
  if (!signature->name) return xlagpu_error_out_of_memory();
  XLAGPU_RETURN_IF_ERROR(
      apply_names(export->output_names, "outputs", loader->outputs, signature->output_count));
  if (!export->input_names.items) return name_inputs_from_hlo(loader);
  return apply_names(export->input_names, "inputs", loader->inputs, signature->input_count);
}
