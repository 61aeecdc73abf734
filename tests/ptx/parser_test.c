#include <stdlib.h>
#include <string.h>

#include "tests/ptx/harness.h"

static ptx_report report;

static ptx_status parse(const char *text, int capability) {
  ptx_module *module;
  ptx_status status = ptx_module_parse(text, capability, &module, &report);
  cr_assert_eq(module == NULL, status != PTX_OK);
  ptx_module_destroy(module);
  return status;
}

Test(parser, refuses_and_shows_the_line) {
  static const struct {
    const char *statement, *message;
  } cases[] = {
      {"frobnicate.b32 r0;", "unknown instruction 'frobnicate'"},
      {"add.odd.s32 r0, r0, r0;", "modifier '.odd'"},
      {"add.b32 r0, r0, r0;", "type '.b32'"},
      {"add.s32 r0, r0;", "takes 3 operands"},
      {"add.s32 r0, r0, w0;", "size of register: 'w0'"},
      {"add.s32 r0, r0, r32;", "unknown name 'r32'"},
      {"cvt.f32.s32 r0, r0;", "illegal combination"},
      {"ld.v2.u32 {r0}, [own];", "vector of 2"},
      {"griddepcontrol.wait;", "sm_90"},
      {"bra nowhere;", "unknown label 'nowhere'"},
      {"bra 12;", "expected a label"},
      {"here: here: ret;", "second definition of 'here'"},
      {"mov.u32 r0, 0x1G;", "bad number"},
  };
  for (size_t i = 0; i < COUNT(cases); i++) {
    source text;
    source_open(&text, "sm_80");
    source_add_kernel(&text, 0);
    fprintf(text.file, "\t%s\n}\n", cases[i].statement);
    fclose(text.file);
    cr_expect(ptxas_agrees(text.text, false), "ptxas accepts %s", cases[i].statement);
    cr_expect_eq(parse(text.text, 80), PTX_INVALID, "%s", cases[i].statement);
    cr_expect(strstr(report.text, cases[i].message) && strstr(report.text, "line 9: ") &&
                  strstr(report.text, cases[i].statement),
              "%s", report.text);
    free(text.text);
  }
}

Test(parser, refuses_recursion) {
  const char *text =
      ".version 8.8\n.target sm_80\n.address_size 64\n"
      ".func endless() { call endless; }\n.entry k() { call endless; }\n";
  cr_expect(ptxas_agrees(text, true));
  cr_expect_eq(parse(text, 80), PTX_INVALID);
  cr_expect_not_null(strstr(report.text, "recursion"));
}

Test(parser, targets) {
  static const struct {
    const char *target;
    int capability;
    bool runs;
  } cases[] = {{"sm_75", 121, true},    {"sm_86", 80, false},   {"sm_90a", 90, true},
               {"sm_90a", 100, false},  {"sm_100f", 103, true}, {"sm_103f", 100, false},
               {"sm_100f", 120, false}, {"sm_101a", 110, true}, {"sm_120f", 121, true}};
  for (size_t i = 0; i < COUNT(cases); i++) {
    char text[100];
    snprintf(text, sizeof text, ".version 8.8 .target %s .address_size 64", cases[i].target);
    cr_expect_eq(parse(text, cases[i].capability), cases[i].runs ? PTX_OK : PTX_WRONG_TARGET,
                 "%s on %d", cases[i].target, cases[i].capability);
  }
}

static const char described[] =
    ".version 8.8\n.target sm_90\n.address_size 64\n"
    ".shared .b8 unused[100];\n.global .align 32 .v2 .f32 pairs[3] = {{1.0, -2e0}};\n"
    ".visible .entry k(.param .u8 flag, .param .u64 .ptr .global .align 256 data,\n"
    "                  .param .align 64 .b8 map[128])\n"
    ".reqntid 32, 2 .minnctapersm 1 .explicitcluster .reqnctapercluster 2 {\n"
    "  .shared .align 4 .b8 used[20]; /* A comment. */ .pragma \"nounroll\";\n"
    "  .loc 1 2 3\n  .loc 1 5 0, function_name $name, inlined_at 1 2 3\n"
    "  st.shared.u32 [used], 0; ret; }\n"
    ".file 1 \"a{b.py\"\n.section .debug_str { $name: .b8 102, 0 }\n";

Test(parser, describes_kernels_and_variables) {
  cr_expect(ptxas_agrees(described, true));
  ptx_module *module;
  cr_assert_eq(ptx_module_parse(described, 90, &module, &report), PTX_OK, "%s", report.text);
  cr_expect_null(ptx_module_find_kernel(module, "other"));
  const ptx_kernel *kernel = ptx_module_find_kernel(module, "k");
  const ptx_parameter parameters[] = {{0, 1}, {8, 8}, {64, 128}};
  cr_assert_eq(kernel->parameter_count, 3);
  cr_expect_arr_eq(kernel->parameters, parameters, sizeof parameters);
  cr_expect_eq(kernel->parameter_size, 192);
  cr_expect_eq(kernel->static_shared_size, 20);
  cr_expect_arr_eq(kernel->required_block, ((uint32_t[]){32, 2, 1}), 12);
  cr_expect(kernel->needs_cluster && kernel->required_cluster[0] == 2 && !kernel->maximum_block[0]);

  size_t count;
  const ptx_variable *variable = ptx_module_variables(module, &count);
  cr_assert(count == 1 && variable->size == 24 && variable->alignment == 32);
  float values[6] = {0};
  ptx_module_link(module, &(ptx_region){BUFFER_ADDRESS, sizeof values, (uint8_t *)values, NULL});
  cr_expect(values[0] == 1 && values[1] == -2 && values[2] == 0);
  ptx_module_destroy(module);
}

Test(parser, survives_every_truncation) {
  const char *body = strstr(described, "{\n"), *end = strstr(described, "}\n.file");
  for (size_t length = 0; length < sizeof described; length++) {
    char *text = strndup(described, length);
    ptx_status status = parse(text, 90);
    if (described + length > body && described + length <= end) cr_expect_eq(status, PTX_INVALID);
    free(text);
  }
}
