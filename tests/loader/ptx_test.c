#include <glob.h>
#include <sys/stat.h>

#include "tests/loader/support.h"

#define SAXPY "fixtures/saxpy/exec.pb"

static xlagpu_span replace(xlagpu_span text, const char *old, const char *new) {
  const uint8_t *found = xlagpu_span_find(text, xlagpu_span_of(old));
  if (!found) return text;
  size_t start = found - text.data;
  xlagpu_span rest = replace(xlagpu_span_after(text, start + strlen(old)), old, new);
  return join(join((xlagpu_span){text.data, start}, xlagpu_span_of(new)), rest);
}

static xlagpu_span saxpy_ptx(void) { return read_file("fixtures/saxpy/exec.ptx/0.ptx"); }

/* A copy of a fixture's PTX folder, with a replacement made in every file. */
static const char *edited_folder(const char *fixture, const char *old, const char *new) {
  glob_t paths;
  cr_assert_eq(glob(text_of("fixtures/%s/exec.ptx/*", fixture), 0, NULL, &paths), 0);
  test_file *files = test_allocate((paths.gl_pathc + 1) * sizeof *files);
  for (size_t i = 0; i < paths.gl_pathc; i++)
    files[i] = (test_file){text_of("%zu.ptx", i), replace(read_file(paths.gl_pathv[i]), old, new)};
  globfree(&paths);
  return folder_of(files);
}

static void expect_rejected(xlagpu_span file, const char *folder, const char *part) {
  xlagpu_executable *executable;
  xlagpu_load_options options = {.ptx_directory = folder};
  expect_error(xlagpu_executable_load_memory(file.data, file.size, &options, &executable),
               XLAGPU_INVALID_ARGUMENT, part);
}

Test(ptx, every_fixture_pairs_with_its_own) {
  glob_t paths;
  cr_assert_eq(glob("fixtures/*/exec.pb", 0, NULL, &paths), 0);
  for (size_t i = 0; i < paths.gl_pathc; i++) {
    if (strstr(paths.gl_pathv[i], "unsupported")) continue;
    const xlagpu_executable *executable = load_path(paths.gl_pathv[i], NULL);
    cr_expect_null(executable->why_no_ptx, "%s", executable->why_no_ptx);
    cr_expect_eq(executable->requirements.kernels_with_ptx, executable->kernel_count);
  }
  globfree(&paths);
}

Test(ptx, edits_are_caught) {
  const char *const cases[][4] = {
      {"saxpy", "sm_90a", "sm_80", "it is for sm_80"},
      {"jax-0.12.2", "sm_90a", "sm_80", "it is for sm_80"},
      {"saxpy", ".reqntid 8", ".reqntid 16", "another block shape"},
      {"saxpy", "_param_0,", "_param_0, .param .u64 more,", "5 parameters, not 4"},
      {"saxpy", "}", "", "cut short"},
      {"saxpy", ".entry ", ".entry other_", "no file defines kernel"},
      {"saxpy", "add.rn.f32", "sub.rn.f32", "lacks the operation add"},
      {"saxpy", "mul.rn.f32", "add.rn.f32", "lacks the operation multiply"},
      {"saxpy", "%r4, %r5;", "%r4, 0f40490FDB;", "has the constant 0f40490FDB"},
      {"constants", "0f3E800000", "0f3F000000", "lacks the value of constant"},
      {"constants", "0f3E800000", "0fBE800000", "lacks the value of constant"},
      {"cond", "max.NaN", "min.NaN", "lacks the operation maximum"},
      {"jax-0.12.2", "constant(2)", "constant(3)", "HLO differs"},
      {"jax-0.12.2", "parameter(2)", "parameter(1)", "HLO differs"},
      {"jax-0.12.2", " maximum(", " minimum(", "HLO differs"},
      {"jax-0.12.2", "subtract(tmp_0, tmp_3)", "subtract(tmp_3, tmp_0)", "HLO differs"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    expect_rejected(read_file(text_of("fixtures/%s/exec.pb", cases[i][0])),
                    edited_folder(cases[i][0], cases[i][1], cases[i][2]), cases[i][3]);
  }
}

Test(ptx, the_default_folder_is_no_reason_to_fail) {
  const char *folder =
      folder_of((test_file[]){{"alone.pb", read_file(SAXPY)},
                              {"stale.v2.bin", read_file(SAXPY)},
                              {"stale.v2.ptx/0.ptx", replace(saxpy_ptx(), "add.rn", "sub.rn")},
                              {0}});
  const xlagpu_executable *alone = load_path(text_of("%s/alone.pb", folder), NULL);
  cr_expect(strstr(alone->why_no_ptx, "alone.ptx") && alone->requirements.kernels_with_cubin == 1);
  const xlagpu_executable *stale = load_path(text_of("%s/stale.v2.bin", folder), NULL);
  cr_expect(strstr(stale->why_no_ptx, "is not this executable's") && !stale->modules[0].ptx);
  cr_expect(strstr(load(read_file(SAXPY))->why_no_ptx, "ptx_directory"));
}

Test(ptx, a_named_folder_must_serve) {
  xlagpu_executable *executable;
  xlagpu_load_options options = {.ptx_directory = "fixtures/none"};
  expect_error(xlagpu_executable_load_file(SAXPY, &options, &executable), XLAGPU_NOT_FOUND,
               "PTX folder fixtures/none");
  expect_rejected(read_file(SAXPY), folder_of(NULL), "no .ptx files");
}

Test(ptx, strays_copies_and_other_line_endings_do_no_harm) {
  xlagpu_span windows = replace(saxpy_ptx(), "\n", "\r\n"),
              marked = join(XLAGPU_BYTE_ORDER_MARK, windows);
  const char *folder = folder_of(
      (test_file[]){{"0.ptx", marked},
                    {"0 (copy).ptx", marked},
                    {"._0.ptx", XLAGPU_SPAN("\0\5\x16")},
                    {"empty.ptx", XLAGPU_SPAN("")},
                    {"notes.txt", XLAGPU_SPAN("hello")},
                    {"folder.ptx/0.ptx", saxpy_ptx()},
                    {"module_0001.jit_other.1.ptx", replace(saxpy_ptx(), "sm_90a", "sm_80")},
                    {0}});
  cr_assert_eq(mkfifo(text_of("%s/pipe.ptx", folder), 0600), 0);
  cr_expect_str_eq(load_path(SAXPY, folder)->modules[0].ptx, (const char *)windows.data);
}

Test(ptx, two_different_texts_that_fit_are_ambiguous) {
  xlagpu_span other = replace(saxpy_ptx(), "%tid.x", "%tid.y");
  expect_rejected(read_file(SAXPY),
                  folder_of((test_file[]){{"a.ptx", saxpy_ptx()}, {"b.ptx", other}, {0}}),
                  "both define kernel");
  expect_rejected(
      read_file(SAXPY),
      folder_of((test_file[]){{"module_1.f.1.ptx", saxpy_ptx()}, {"module_2.f.1.ptx", other}, {0}}),
      "both fit");
}

Test(ptx, the_hash_of_the_dumped_module_must_be_the_executables) {
  xlagpu_span file = read_file(SAXPY), bare = bare_fixture("saxpy");
  xlagpu_span key = XLAGPU_SPAN("fingerprint_before_lhs\x12\x20");
  const char *hash = text_of("%.32s", xlagpu_span_find(bare, key) + key.size);
  xlagpu_span hlo = xlagpu_span_of(
      text_of("HloModule f, frontend_attributes={fingerprint_before_lhs=\"%s\"}\n", hash));
  test_file files[] = {{"0.ptx", saxpy_ptx()}, {"gpu_after_optimizations.txt", hlo}, {0}};
  cr_expect_not(load_with(file, (xlagpu_load_options){.ptx_directory = folder_of(files)})
                    ->ptx_is_unconfirmed);
  files[1].contents = replace(hlo, hash, "0123456789abcdef0123456789abcdef");
  expect_rejected(file, folder_of(files), "fingerprint differs");
}

Test(ptx, only_a_record_of_its_program_confirms_it) {
  cr_expect(load_fixture("saxpy")->ptx_is_unconfirmed);
  cr_expect_not(load_fixture("jax-0.9.2")->ptx_is_unconfirmed);
  cr_expect_not(load_fixture("jax-0.12.2")->ptx_is_unconfirmed);
}

Test(ptx, dumped_hlo_picks_the_module) {
  xlagpu_span file = program("thunks { " KERNEL(
      "cubin { data: 'opaque' }") " } hlo_module_with_config { hlo_module { computations { "
                                  "instructions { id: 1 name: 'x' opcode: 'parameter' } "
                                  "instructions { id: 2 name: 'c' opcode: 'constant' literal { "
                                  "shape { element_type: 11 } f32s: #cdcccc3d } } "
                                  "instructions { id: 3 name: 'y' opcode: 'compare' "
                                  "comparison_direction: 'LT' operand_ids: "
                                  "#0102 } } } }");
  xlagpu_span hlo = XLAGPU_SPAN(
      "HloModule f\n\nENTRY %main {\n  %x = f32[] parameter(0)\n  %c = f32[] constant(0.1)\n  ROOT "
      "%y = pred[] compare(%x, %c), direction=LT\n}\n");
  const char *right = ".target sm_90a .entry k() { ret; }",
             *wrong = ".target sm_90a .entry k() { trap; }";
  const char *const edits[][2] = {
      {"0.1", "0.100000009"}, {"compare", "add"}, {"LT", "LE"}, {"%x, %c", "%c, %x"}, {"%y", "%z"}};
  for (size_t i = 0; i < sizeof edits / sizeof *edits; i++) {
    test_file files[] = {{"module_0001.f.1.ptx", xlagpu_span_of(wrong)},
                         {"module_0001.f.sm_9.0a_gpu_after_optimizations.txt",
                          replace(hlo, edits[i][0], edits[i][1])},
                         {"module_0002.f.1.ptx", xlagpu_span_of(right)},
                         {"module_0002.f.sm_9.0a_gpu_after_optimizations.txt", hlo},
                         {0}};
    cr_expect_str_eq(
        load_with(file, (xlagpu_load_options){.ptx_directory = folder_of(files)})->modules[0].ptx,
        right);
    files[2].name = NULL;
    expect_rejected(file, folder_of(files), "is of another program");
  }
}
