#include "tests/ptx/harness.h"

#include <stdlib.h>
#include <string.h>

void source_open(source *module, const char *target) {
  module->file = open_memstream(&module->text, &module->size);
  cr_assert_not_null(module->file);
  fprintf(module->file, ".version 8.8\n.target %s\n.address_size 64\n", target);
}

void source_add_kernel(source *module, size_t index) {
  fprintf(module->file,
          ".visible .entry k%zu(.param .u64 buffer) {\n"
          ".reg .b64 base, own, w<32>; .reg .b32 thread, block, r<32>;\n"
          ".reg .b16 h<4>; .reg .pred p<4>;\n"
          "ld.param.u64 base, [buffer]; mov.u32 thread, %%tid.x; mov.u32 block, %%ctaid.x;\n"
          "mad.wide.u32 own, thread, 4, base;\n",
          index);
}

bool ptxas_agrees(const char *text, bool is_valid) {
#ifdef PTXAS
  char command[512];
  const char *target = strstr(text, "sm_");
  /* A virtual architecture gets all the checks and none of the slow code generation. */
  snprintf(command, sizeof command, "'%s' -w -arch=compute_%.*s -o /dev/null /dev/stdin %s", PTXAS,
           (int)strcspn(target + 3, "\n"), target + 3, is_valid ? "" : "2>/dev/null");
  FILE *input = popen(command, "w");
  cr_assert_not_null(input);
  fputs(text, input);
  return (pclose(input) == 0) == is_valid;
#else
  (void)text;
  (void)is_valid;
  return true;
#endif
}

ptx_module *source_load(source *module, int capability, test_device *device) {
  fclose(module->file);
  cr_assert(ptxas_agrees(module->text, true), "ptxas refuses the test's PTX");
  ptx_module *loaded;
  ptx_status status = ptx_module_parse(module->text, capability, &loaded, &device->report);
  free(module->text);
  cr_assert_eq(status, PTX_OK, "%s", device->report.text);
  size_t count;
  const ptx_variable *variables = ptx_module_variables(loaded, &count);
  cr_assert_leq(count, COUNT(device->variables));
  for (size_t i = 0; i < count; i++)
    device->variables[i] = (ptx_region){((uint64_t)1 << 46) + (i << 20), variables[i].size,
                                        calloc(1, variables[i].size), NULL};
  ptx_module_link(loaded, device->variables);
  return loaded;
}

void unload(ptx_module *module, test_device *device) {
  for (size_t i = 0; i < COUNT(device->variables); i++) free(device->variables[i].bytes);
  memset(device->variables, 0, sizeof device->variables);
  ptx_module_destroy(module);
}

static bool find_region(void *user, uint64_t address, ptx_region *out_region) {
  test_device *device = user;
  *out_region = (ptx_region){BUFFER_ADDRESS, sizeof device->words, (uint8_t *)device->words,
                             device->tracks_writes ? device->written : NULL};
  for (size_t i = 0; address - out_region->address >= out_region->size; i++) {
    if (i == COUNT(device->variables)) return false;
    *out_region = device->variables[i];
  }
  return true;
}

static bool set_conditional(void *user, uint64_t handle, uint32_t value) {
  test_device *device = user;
  device->conditional_value = value;
  return handle == device->conditional_handle;
}

ptx_status run_shaped(const ptx_module *module, size_t index, ptx_launch launch,
                      test_device *device) {
  char name[32];
  snprintf(name, sizeof name, "k%zu", index);
  const ptx_kernel *kernel = ptx_module_find_kernel(module, name);
  cr_assert_not_null(kernel);
  launch.parameters = &(uint64_t){BUFFER_ADDRESS};
  device->report.text[0] = 0;
  return ptx_kernel_run(kernel, &launch, &(ptx_device){device, find_region, set_conditional},
                        &device->report);
}

ptx_status run(const ptx_module *module, size_t index, uint32_t blocks, uint32_t threads,
               test_device *device) {
  ptx_launch launch = {{blocks, 1, 1}, {threads, 1, 1}, {1, 1, 1}, 0, NULL};
  return run_shaped(module, index, launch, device);
}
