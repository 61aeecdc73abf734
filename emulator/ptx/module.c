/* A module from its text to its destruction. */
#include <fenv.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

#include "emulator/ptx/instructions/decode.h"

void ptx_report_line(ptx_report *report, const char *message, const char *text, size_t position) {
  size_t number = 1;
  const char *line = text;
  for (size_t i = 0; i < position; i++) {
    if (text[i] != '\n') continue;
    number++;
    line = text + i + 1;
  }
  if (text + position - line > 160) line = text + position - 1;
  line += strspn(line, " \t");
  snprintf(report->text, sizeof report->text, "%s, at PTX line %zu: %.*s", message, number,
           (int)strcspn(line, "\r\n"), line);
  for (char *character = report->text; *character; character++)
    if (*character < ' ' || *character > '~') *character = *character == '\t' ? ' ' : '?';
}

/* Points calls at their callees, and passes the callees' traits up. */
static void link_calls(ptx_parser *parser, ptx_routine *routine, int depth) {
  if (routine->state == PTX_LINKED) return;
  if (routine->state == PTX_LINKING)
    ptx_fail_at(parser, "recursion is not supported, and is found in", routine->name);
  if (depth > PTX_MAXIMUM_NESTING) ptx_fail_at(parser, "calls nest too deeply in", routine->name);
  routine->state = PTX_LINKING;
  for (size_t i = 0; i < routine->call_count; i++) {
    ptx_call call = routine->calls[i];
    link_calls(parser, call.callee, depth + 1);
    parser->module->code[call.branch].option = call.callee->function->entry;
    routine->function->traits |= call.callee->function->traits;
  }
  routine->state = PTX_LINKED;
}

static void parse_kernel(ptx_parser *parser, ptx_routine *routine) {
  ptx_module *module = parser->module;
  ptx_function *function = routine->function;
  ptx_layout common = parser->layout;
  ptx_parse_body(parser, routine);
  link_calls(parser, routine, 0);

  ptx_symbol dynamic_shared = {.alignment = parser->dynamic_shared_alignment};
  ptx_kernel kernel = routine->kernel;
  kernel.static_shared_size = parser->layout.shared_size;
  ptx_place_variable(parser, &dynamic_shared, &parser->layout.shared_size);
  function->dynamic_shared_offset = parser->layout.shared_size;
  function->row_count = parser->layout.row_count;
  function->local_size = (parser->layout.local_size + 15) & ~15u;
  if (function->traits & PTX_CALLS) function->poisoned_row_start = 0;
  parser->layout = common;

  kernel.name = ptx_obtain(
      parser, xlagpu_arena_copy(&module->arena, routine->name.text, routine->name.length));
  kernel.function = function;
  kernel.waits_for_grids = function->traits & PTX_WAITS_FOR_GRIDS;
  kernel.sets_conditional = function->traits & PTX_SETS_CONDITIONAL;
  PTX_APPEND(parser, &module->arena, module->kernels, module->kernel_count) = kernel;
}

static int compare_kernels(const void *left, const void *right) {
  return strcmp(((const ptx_kernel *)left)->name, ((const ptx_kernel *)right)->name);
}

static void parse_module(ptx_parser *parser, const char *text, int capability) {
  ptx_module *module = parser->module;
  size_t size = strlen(text);
  module->text = parser->blamed = text;
  if (size > INT32_MAX) ptx_fail(parser, "the PTX text is larger than 2 GiB");
  module->text = ptx_obtain(parser, xlagpu_arena_copy(&module->arena, text, size));
  parser->token = ptx_token_scan(module->text);
  parser->dynamic_shared_alignment = 16;
  parser->host_version = ptx_host_version();
  ptx_constant(parser, 0);

  ptx_parse_header(parser, capability);
  while (parser->token.kind != PTX_TOKEN_END) ptx_parse_top_level(parser);
  for (ptx_routine *routine = parser->routines; routine; routine = routine->next)
    if (routine->body && !routine->is_kernel) ptx_parse_body(parser, routine);
  for (ptx_routine *routine = parser->routines; routine; routine = routine->next)
    if (routine->body && routine->is_kernel) parse_kernel(parser, routine);
  ptx_build_constant_rows(parser);
  if (module->kernels)
    qsort(module->kernels, module->kernel_count, sizeof *module->kernels, compare_kernels);
}

static void try_parse_module(ptx_parser *parser, const char *text, int capability) {
  if (setjmp(parser->failure) == 0) parse_module(parser, text, capability);
}

static void keep_key(void *key) { (void)key; }

ptx_status ptx_module_parse(const char *text, int capability, ptx_module **out_module,
                            ptx_report *out_report) {
  ptx_parser *parser = calloc(1, sizeof *parser);
  ptx_module *module = calloc(1, sizeof *module);
  ptx_status status = PTX_OUT_OF_MEMORY;
  if (parser && module) {
    parser->module = module;
    parser->report = out_report;
    fenv_t caller_environment; /* It would change how decimal numbers round. */
    fegetenv(&caller_environment);
    fesetenv(FE_DFL_ENV);
    try_parse_module(parser, text, capability);
    fesetenv(&caller_environment);
    status = parser->status;
    tdestroy(parser->bindings, keep_key);
    tdestroy(parser->constant_tree, keep_key);
    free(parser->registers);
    xlagpu_arena_release(&parser->scratch);
  }
  free(parser);
  if (status == PTX_OUT_OF_MEMORY) *out_report = (ptx_report){"out of memory for a PTX module"};
  if (status) ptx_module_destroy(module);
  *out_module = status ? NULL : module;
  return status;
}

void ptx_module_destroy(ptx_module *module) {
  if (!module) return;
  free(module->code);
  free(module->constants);
  xlagpu_arena_release(&module->arena);
  free(module);
}

const ptx_variable *ptx_module_variables(const ptx_module *module, size_t *out_count) {
  *out_count = module->variable_count;
  return module->variables;
}

void ptx_module_link(ptx_module *module, const ptx_region *regions) {
  for (size_t i = 0; i < module->variable_count; i++) {
    size_t size = module->variables[i].size;
    module->storage[i].address = regions[i].address;
    if (size && module->storage[i].initial_value)
      memcpy(regions[i].bytes, module->storage[i].initial_value, size);
    if (size && regions[i].written) memset(regions[i].written, 1, size);
  }
  for (size_t i = 0; i < module->relocation_count; i++) {
    ptx_relocation relocation = module->relocations[i];
    uint8_t *place = regions[relocation.variable].bytes + relocation.offset;
    uint64_t pointer;
    memcpy(&pointer, place, sizeof pointer);
    pointer += regions[relocation.target].address;
    memcpy(place, &pointer, sizeof pointer);
  }
}

const ptx_kernel *ptx_module_find_kernel(const ptx_module *module, const char *name) {
  if (!module->kernels) return NULL;
  return bsearch(&(ptx_kernel){.name = name}, module->kernels, module->kernel_count,
                 sizeof *module->kernels, compare_kernels);
}
