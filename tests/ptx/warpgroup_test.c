/* wgmma against a plain product, with matrices laid out as the ISA's canonical layouts. */
#include <stdlib.h>
#include <string.h>

#include "tests/ptx/elements.h"

enum { THREADS = 128, ROWS = 64, MOST_COLUMNS = 64, MOST_DEPTH = 256, B_START = 9216 };
enum { IN_REGISTERS = 0, PLAIN = 16 };

typedef struct layout {
  unsigned width; /* Of the swizzle in bytes, or one of the two above. */
  bool is_transposed;
  unsigned shift; /* How far past a multiple of 1,024 bytes the pattern starts. */
} layout;

typedef struct product {
  unsigned n;
  const element *a, *b, *sum;
  layout a_layout, b_layout;
  const char *options, *operands;
  int sign;
} product;

static const product products[] = {
    {8, &f16, &f16, &f32, {.width = PLAIN}, {.width = PLAIN}, "", ", 1, 1, 0, 0", 1},
    {24, &f16, &f16, &f16, {PLAIN, true, 0}, {PLAIN, true, 0}, "", ", -1, 1, 1, 1", -1},
    {40, &bf16, &bf16, &f32, {.width = 128}, {32, true, 0}, "", ", 1, -1, 0, 1", -1},
    {64, &bf16, &bf16, &f32, {128, true, 0}, {64, true, 0}, "", ", -1, -1, 1, 1", 1},
    {32, &f16, &f16, &f32, {32, true, 128}, {128, false, 384}, "", ", 1, 1, 1, 0", 1},
    {64, &f16, &f16, &f16, {.width = IN_REGISTERS}, {128, true, 0}, "", ", -1, 1, 1", -1},
    {16, &tf32, &tf32, &f32, {.width = 64}, {.width = 32}, "", ", 1, 1", 1},
    {56, &tf32, &tf32, &f32, {.width = IN_REGISTERS}, {64, false, 256}, "", ", 1, -1", -1},
    {16, &e4m3, &e5m2, &f16, {.width = 32}, {.width = 128}, "", ", 1, 1", 1},
    {8, &e5m2, &e4m3, &f32, {.width = IN_REGISTERS}, {.width = PLAIN}, "", ", -1, 1", -1},
    {48, &s8, &u8, &s32, {.width = 128}, {.width = 64}, "", "", 1},
    {24, &u8, &s8, &s32, {.width = IN_REGISTERS}, {.width = 32}, ".satfinite", "", 1},
    {16, &b1, &b1, &s32, {.width = PLAIN}, {.width = 64}, ".and.popc", "", 1}};

static test_device device;

/* The descriptor's two offsets. They leave gaps, so that one cannot stand in for the other. */
static unsigned leading_offset(layout how) {
  return how.width == PLAIN ? 144 : 16 * how.width + 256 * (how.width == 32);
}
static unsigned stride_offset(layout how) { return how.width == PLAIN ? 304 : 8 * how.width; }

/* The bit of the buffer for element k of row `mn` of A, or of column `mn` of B. */
static unsigned bit_of(layout how, unsigned bits, unsigned mn, unsigned k) {
  unsigned along = (how.is_transposed ? mn : k) * bits, across = how.is_transposed ? k : mn;
  if (how.width == IN_REGISTERS) {
    unsigned thread = mn / 16 * 32 + mn % 8 * 4 + along / 32 % 4;
    return (thread * 4 + along / 128 * 2 + mn / 8 % 2) * 32 + along % 32;
  }
  bool swaps = how.width == PLAIN && how.is_transposed;
  unsigned byte = along / 8 % how.width + across % 8 * how.width +
                  along / 8 / how.width * (swaps ? stride_offset : leading_offset)(how) +
                  across / 8 * (swaps ? leading_offset : stride_offset)(how);
  byte ^= byte / 128 % (how.width / 16) * 16;
  return (byte + how.shift) * 8 + along % 8;
}

static void fill(int values[][MOST_DEPTH], unsigned count, const element *type, layout how,
                 unsigned start) {
  for (unsigned mn = 0; mn < count; mn++) {
    for (unsigned k = 0; k < MOST_DEPTH / type->bits; k++) {
      int choice = (int)(random() % (type == &b1 ? 2 : 4));
      unsigned bit = start * 8 + bit_of(how, type->bits, mn, k);
      device.words[bit / 32] |= type->codes[choice] << bit % 32;
      values[mn][k] = choice == 3 ? type->last : choice;
    }
  }
}

/* w0 is the descriptor of the start of shared memory. */
static void write_descriptor(FILE *file, const char *name, layout how, unsigned start) {
  uint64_t mode = how.width == PLAIN ? 0
                  : how.width == 32  ? 3
                                     : 128 / (how.width ? how.width : 128);
  fprintf(file, "add.u64 %s, w0, %lu;\n", name,
          (start + how.shift) / 16 | leading_offset(how) / 16 << 16 |
              (uint64_t)stride_offset(how) / 16 << 32 | (uint64_t)how.shift / 128 << 49 |
              mode << 62);
}

/* Copies the buffer to shared memory. */
static void start_kernel(source *text, size_t index) {
  source_add_kernel(text, index);
  fputs(
      ".shared .align 1024 .b8 image[16384]; .reg .b32 a<4>;\n"
      "mov.u64 w0, image; mad.wide.u32 w1, thread, 128, base; mad.wide.u32 w2, thread, 128, w0;\n"
      "mad.wide.u32 w3, thread, 16, base; ld.v4.b32 {a0, a1, a2, a3}, [w3]; shr.u64 w0, w0, 4;\n",
      text->file);
  for (int i = 0; i < 128; i += 16)
    fprintf(text->file, "cp.async.cg.shared.global [w2 + %d], [w1 + %d], 16;\n", i, i);
  fputs("cp.async.wait_all; fence.proxy.async.shared::cta; bar.sync 0; wgmma.fence.sync.aligned;\n",
        text->file);
}

#define COMMIT "wgmma.commit_group.sync.aligned;\n"
#define WAIT(kept) "wgmma.wait_group.sync.aligned " #kept ";\n"

/* Forms the product once in place of the registers' poison, and then adds it. */
static void write_kernel(source *text, size_t index, const product *form) {
  unsigned count = form->n * form->sum->bits / 64;
  start_kernel(text, index);
  write_descriptor(text->file, "w4", form->a_layout, 0);
  write_descriptor(text->file, "w5", form->b_layout, B_START);
  fputs("setp.eq.u32 p0, block, 0;\n", text->file);
  for (int i = 0; i < 2; i++) {
    fprintf(text->file, "wgmma.mma_async.sync.aligned.m64n%uk%u.%s.%s.%s%s ", form->n,
            MOST_DEPTH / form->a->bits, form->sum->name, form->a->name, form->b->name,
            form->options);
    write_fragment(text->file, 'r', 0, count);
    fprintf(text->file, ", %s, w5, %s%s;\n", form->a_layout.width ? "w4" : "{a0, a1, a2, a3}",
            i ? "p0" : "0", form->operands);
  }
  fputs(COMMIT WAIT(0), text->file);
  for (unsigned i = 0; i < count; i++) fprintf(text->file, "st.b32 [w1 + %u], r%u;\n", 4 * i, i);
  fputs("}\n", text->file);
}

static void check_product(const ptx_module *module, size_t index, const product *form) {
  static int a[ROWS][MOST_DEPTH], b[MOST_COLUMNS][MOST_DEPTH];
  memset(device.words, 0, sizeof device.words);
  fill(a, ROWS, form->a, form->a_layout, 0);
  fill(b, form->n, form->b, form->b_layout, B_START);
  cr_assert_eq(run(module, index, 1, THREADS, &device), PTX_OK, "%s", device.report.text);
  unsigned wrong = 0;
  for (unsigned place = 0; place < ROWS * form->n; place++) {
    unsigned row = place / form->n, column = place % form->n;
    int sum = 0;
    for (unsigned k = 0; k < MOST_DEPTH / form->a->bits; k++) sum += a[row][k] * b[column][k];
    unsigned thread = row / 16 * 32 + row % 8 * 4 + column % 8 / 2;
    unsigned i = column / 8 * 4 + row / 8 % 2 * 2 + column % 2;
    wrong += value_of(form->sum, device.words[thread * 32 + i * form->sum->bits / 32], i) !=
             2 * form->sign * sum;
  }
  cr_expect_eq(wrong, 0, "product %zu has %u wrong sums", index, wrong);
}

Test(warpgroup, products) {
  source text;
  source_open(&text, "sm_90a");
  for (size_t i = 0; i < COUNT(products); i++) write_kernel(&text, i, &products[i]);
  ptx_module *module = source_load(&text, 90, &device);
  srandom(1);
  for (size_t i = 0; i < COUNT(products); i++) check_product(module, i, &products[i]);
  unload(module, &device);
}

/* Every byte of A and B is 1, so each product adds 32. */
static ptx_status run_on_ones(const char *body, uint32_t threads) {
  source text;
  source_open(&text, "sm_90a");
  start_kernel(&text, 0);
  fprintf(text.file, "%s}\n", body);
  ptx_module *module = source_load(&text, 90, &device);
  memset(device.words, 1, sizeof device.words);
  ptx_status status = run(module, 0, 1, threads, &device);
  unload(module, &device);
  return status;
}

#define MULTIPLY "wgmma.mma_async.sync.aligned.m64n8k32.s32.s8.s8"
#define FIRST MULTIPLY " {r0, r1, r2, r3}, w0, w0, "
#define SECOND MULTIPLY " {r4, r5, r6, r7}, w0, w0, "

Test(warpgroup, results_land_when_their_group_is_waited_for) {
  const char *body = FIRST "0;" COMMIT SECOND "0;" WAIT(1) "st.b32 [w1], r0;" COMMIT WAIT(
      1) "st.b32 [w1 + 4], r0; st.b32 [w1 + 8], r4;" SECOND
         "1;" WAIT(0) "st.b32 [w1 + 12], r4;" COMMIT WAIT(0) "st.b32 [w1 + 16], r4;";
  cr_assert_eq(run_on_ones(body, THREADS), PTX_OK, "%s", device.report.text);
  const uint32_t expected[] = {0x7FFB7FFB, 32, 0x7FFB7FFB, 0x7FFB7FFB, 64};
  cr_expect_arr_eq(&device.words[32 * (THREADS - 1)], expected, sizeof expected);
}

Test(warpgroup, an_accumulator_may_be_moved_in_flight) {
  const char *body = FIRST "0;" COMMIT "mov.b32 r8, r0;" WAIT(0) "st.b32 [w1], r8;";
  cr_assert_eq(run_on_ones(body, THREADS), PTX_OK, "%s", device.report.text);
  cr_expect_eq(device.words[0], 32);
}

Test(warpgroup, integers_wrap_or_saturate) {
  const char *body =
      "mov.b32 r0, 0x7FFFFFF0; mov.b32 r4, 0x7FFFFFF0; wgmma.fence.sync.aligned;" FIRST
      "1;" MULTIPLY
      ".satfinite {r4, r5, r6, r7}, w0, w0, 1;" COMMIT WAIT(0) "st.v2.b32 [w1], {r0, r4};";
  cr_assert_eq(run_on_ones(body, THREADS), PTX_OK, "%s", device.report.text);
  cr_expect_eq(device.words[0], 0x80000010);
  cr_expect_eq(device.words[1], 0x7FFFFFFF);
}

Test(warpgroup, faults) {
  static const struct {
    const char *body, *message;
    uint32_t threads;
  } cases[] = {
      {"", "fewer than 128 threads", 96},
      {"setp.lt.u32 p0, thread, 96; @p0 " FIRST "0;", "rest of the warpgroup never", THREADS},
      {"setp.lt.u32 p0, thread, 127; @p0 " COMMIT, "rest of the warp never", THREADS},
      {"setp.ge.u32 p0, thread, 96; @p0 add.u64 w0, w0, 1;" FIRST "0;", "disagree", THREADS},
      {"add.u64 w0, w0, 1017;" FIRST "0;", "out-of-bounds read of matrix A", THREADS},
      {MULTIPLY " {r0, r1, r2, r3}, w0, 0, 0;", "out-of-bounds read of matrix B", THREADS}};
  for (size_t i = 0; i < COUNT(cases); i++) {
    cr_expect_neq(run_on_ones(cases[i].body, cases[i].threads), PTX_OK);
    cr_expect_not_null(strstr(device.report.text, cases[i].message), "%s", device.report.text);
  }
}

Test(warpgroup, refusals) {
  static const struct {
    const char *target, *statement, *message;
  } cases[] = {
      {"sm_90", COMMIT, "needs .target sm_90a"},
      {"sm_100a", COMMIT, "needs .target sm_90a"},
      {"sm_90a", FIRST "1, 1, 1;", "takes 4 operands"},
      {"sm_90a", FIRST "2;", "range"},
      {"sm_90a", MULTIPLY " {r0, r1}, w0, w0, 1;", "no shape has 2 accumulators"},
      {"sm_90a",
       "wgmma.mma_async.sync.aligned.m64n8k16.f16.bf16.bf16 {r0, r1}, w0, w0, 1, 1, 1, 0, 0;",
       "type '.bf16'"},
      {"sm_90a",
       "wgmma.mma_async.sync.aligned.m64n8k8.f16.f16.f16 {r0, r1}, w0, w0, 1, 1, 1, 0, 0;",
       "m64n8k16"},
      {"sm_90a", "wgmma.mma_async.sync.aligned.m64n8k32.f16.e4m3.e4m3 {r0, r1}, w0, w0, 1, 0, 1;",
       "1 or -1"},
      {"sm_90a", "setmaxnreg.inc.sync.aligned.u32 25;", "multiple of 8"}};
  for (size_t i = 0; i < COUNT(cases); i++) {
    source text;
    source_open(&text, cases[i].target);
    source_add_kernel(&text, 0);
    fprintf(text.file, "%s}\n", cases[i].statement);
    fclose(text.file);
    cr_expect(ptxas_agrees(text.text, false), "ptxas accepts %s", cases[i].statement);
    ptx_module *module;
    int capability = (int)strtol(cases[i].target + strlen("sm_"), NULL, 10);
    cr_expect_eq(ptx_module_parse(text.text, capability, &module, &device.report), PTX_INVALID);
    cr_expect_not_null(strstr(device.report.text, cases[i].message), "%s", device.report.text);
    free(text.text);
  }
}
