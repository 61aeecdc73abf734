/* Matrix instructions against a plain product, with fragments laid out as the ISA draws them. */
#include <stdlib.h>
#include <string.h>

#include "tests/ptx/elements.h"

typedef struct product {
  unsigned m, k;
  const element *a, *b, *sum;
  const char *options;
} product;

static const product products[] = {{16, 8, &f16, &f16, &f16, ""},
                                   {16, 16, &f16, &f16, &f32, ""},
                                   {16, 8, &bf16, &bf16, &f32, ""},
                                   {16, 16, &bf16, &bf16, &f32, ""},
                                   {16, 4, &tf32, &tf32, &f32, ""},
                                   {16, 8, &tf32, &tf32, &f32, ""},
                                   {8, 4, &f64, &f64, &f64, ""},
                                   {16, 16, &f64, &f64, &f64, ""},
                                   {16, 16, &e4m3, &e5m2, &f16, ""},
                                   {16, 32, &e5m2, &e4m3, &f32, ""},
                                   {16, 32, &e2m1, &e3m2, &f32, ".kind::f8f6f4"},
                                   {8, 16, &s8, &u8, &s32, ""},
                                   {16, 32, &u8, &s8, &s32, ".satfinite"},
                                   {8, 32, &s4, &s4, &s32, ""},
                                   {16, 64, &u4, &s4, &s32, ""},
                                   {8, 128, &b1, &b1, &s32, ".xor.popc"},
                                   {16, 256, &b1, &b1, &s32, ".and.popc"}};

/* Each lane has 16 registers of 64 bits in the buffer: eight for A, then four for B and for C. */
enum { A = 0, B = 8, C = 12, REGISTERS = 16 };

static test_device device;

static unsigned per_register(const element *type) { return type->bits > 32 ? 1 : 32 / type->bits; }

/* Stores a random element as number `index` of the lane's fragment, and returns its value. */
static int place(const element *type, unsigned first, unsigned lane, unsigned index) {
  int choice = (int)(random() % (type == &b1 ? 2 : 4));
  device.longs[lane * REGISTERS + first + index / per_register(type)] |=
      type->codes[choice] << index % per_register(type) * type->bits;
  return choice == 3 ? type->last : choice;
}

static double result_at(const element *type, unsigned lane, unsigned index) {
  const uint64_t *bits = &device.longs[lane * REGISTERS + C + index / per_register(type)];
  return value_of(type, *bits, index);
}

static void write_kernel(source *text, size_t index, const product *form) {
  char prefix = form->sum == &f64 ? 'w' : 'r';
  unsigned bits = prefix == 'w' ? 64 : 32, sums = form->m / 4 / per_register(form->sum);
  unsigned steps = form->k / 4 / per_register(form->a);
  const unsigned fragments[][2] = {{C, sums}, {A, steps * form->m / 8}, {B, steps}, {C, sums}};
  source_add_kernel(text, index);
  fprintf(text->file, "mad.wide.u32 own, thread, %d, base;\n", 8 * REGISTERS);
  for (int i = 0; i < REGISTERS; i++)
    fprintf(text->file, "ld.b%u %c%d, [own + %d];\n", bits, prefix, i, 8 * i);
  fprintf(text->file, "mma.sync.aligned.m%un8k%u.row.col.%s.%s.%s.%s%s ", form->m, form->k,
          form->sum->name, form->a->name, form->b->name, form->sum->name, form->options);
  for (int i = 0; i < 4; i++) {
    write_fragment(text->file, prefix, fragments[i][0], fragments[i][1]);
    fputs(i < 3 ? ", " : ";\n", text->file);
  }
  for (int i = C; i < REGISTERS; i++)
    fprintf(text->file, "st.b%u [own + %d], %c%d;\n", bits, 8 * i, prefix, i);
  fputs("}\n", text->file);
}

static void check_product(const ptx_module *module, size_t index, const product *form) {
  static int a[16][256], b[256][8], c[16][8];
  unsigned width = per_register(form->a), halves = form->m / 8;
  memset(device.words, 0, sizeof device.words);
  for (unsigned lane = 0; lane < 32; lane++) {
    unsigned group = lane / 4, k = lane % 4 * width;
    for (unsigned i = 0; i < form->m * form->k / 32; i++)
      a[group + i / width % halves * 8][k + i % width + i / width / halves * 4 * width] =
          place(form->a, A, lane, i);
    for (unsigned i = 0; i < form->k / 4; i++)
      b[k + i % width + i / width * 4 * width][group] = place(form->b, B, lane, i);
    for (unsigned i = 0; i < 2 * halves; i++)
      c[group + i / 2 * 8][lane % 4 * 2 + i % 2] = place(form->sum, C, lane, i);
  }
  cr_assert_eq(run(module, index, 1, 32, &device), PTX_OK, "%s", device.report.text);
  bool is_xor = strstr(form->options, "xor");
  for (unsigned row = 0; row < form->m; row++) {
    for (unsigned column = 0; column < 8; column++) {
      int sum = c[row][column];
      for (unsigned k = 0; k < form->k; k++)
        sum += is_xor ? a[row][k] ^ b[k][column] : a[row][k] * b[k][column];
      cr_assert_eq(result_at(form->sum, row % 8 * 4 + column / 2, row / 8 * 2 + column % 2), sum,
                   "m%un8k%u of %s at %u, %u", form->m, form->k, form->a->name, row, column);
    }
  }
}

Test(matrix, products) {
  source text;
  source_open(&text, "sm_120a");
  for (size_t i = 0; i < COUNT(products); i++) write_kernel(&text, i, &products[i]);
  ptx_module *module = source_load(&text, 120, &device);
  srandom(1);
  for (size_t i = 0; i < COUNT(products); i++) check_product(module, i, &products[i]);
  unload(module, &device);
}

/* A and B are all ones. Lane l offers the scale 2^(l % 4 + byte) in each byte, doubled for g = 7.
 */
Test(matrix, block_scaling) {
  source text;
  source_open(&text, "sm_120a");
  source_add_kernel(&text, 0);
  fputs(
      "mov.b32 r0, 0x22222222; mov.b32 r1, 0; and.b32 r2, thread, 3; div.u32 r3, thread, 28;\n"
      "add.u32 r2, r2, r3; mad.lo.u32 r2, r2, 0x01010101, 0x8281807F;\n"
      "mma.sync.aligned.m16n8k64.row.col.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0\n"
      "  {r4, r5, r6, r7}, {r0, r0, r0, r0}, {r0, r0}, {r1, r1, r1, r1}, r2, {2, 1}, r2, {0, 1};\n"
      "mad.wide.u32 own, thread, 16, base; st.v4.b32 [own], {r4, r5, r6, r7}; }\n",
      text.file);
  ptx_module *module = source_load(&text, 120, &device);
  cr_assert_eq(run(module, 0, 1, 32, &device), PTX_OK, "%s", device.report.text);
  for (unsigned lane = 0; lane < 32; lane++) {
    float sum = 32 * (16 * 2 + 32 * 4) * (lane >= 28 ? 2 : 1), odd = lane % 4 == 3 ? 2 * sum : sum;
    const float expected[] = {sum, odd, 2 * sum, 2 * odd};
    cr_expect_arr_eq(&device.words[4 * lane], expected, sizeof expected, "lane %u", lane);
  }
  unload(module, &device);
}

Test(matrix, products_of_quads) {
  source text;
  source_open(&text, "sm_75");
  source_add_kernel(&text, 0);
  fputs(
      "mad.wide.u32 own, thread, 128, base; ld.b32 r0, [own]; ld.b32 r1, [own + 8];\n"
      "ld.b32 r2, [own + 64]; ld.b32 r3, [own + 72]; mov.b32 r4, 0;\n"
      "mma.sync.aligned.m8n8k4.col.col.f32.f16.f16.f16 {r8, r9, r10, r11, r12, r13, r14, r15},\n"
      "  {r0, r1}, {r2, r3}, {r4, r4, r4, r4};\n"
      "st.v4.b32 [own], {r8, r9, r10, r11}; st.v4.b32 [own + 16], {r12, r13, r14, r15}; }\n",
      text.file);
  ptx_module *module = source_load(&text, 75, &device);
  int a[4][8][4], b[4][4][8];
  for (unsigned lane = 0; lane < 32; lane++) {
    for (unsigned i = 0; i < 4; i++) {
      a[lane / 4 % 4][i + lane / 16 * 4][lane % 4] = place(&f16, A, lane, i);
      b[lane / 4 % 4][i][lane % 4 + lane / 16 * 4] = place(&f16, B, lane, i);
    }
  }
  cr_assert_eq(run(module, 0, 1, 32, &device), PTX_OK, "%s", device.report.text);
  for (unsigned index = 0; index < 32 * 8; index++) {
    unsigned lane = index / 8, i = index % 8, quad = lane / 4 % 4;
    unsigned row = (lane & 1) + (i & 2) + lane / 16 * 4, column = (i & 4) + (lane & 2) + (i & 1);
    int sum = 0;
    for (int k = 0; k < 4; k++) sum += a[quad][row][k] * b[quad][k][column];
    float result;
    memcpy(&result, &device.words[lane * 32 + i], sizeof result);
    cr_assert_eq(result, sum);
  }
  unload(module, &device);
}

/* Each byte starts as its own offset. */
Test(matrix, transposes_bytes) {
  source text;
  source_open(&text, "sm_100a");
  source_add_kernel(&text, 0);
  fputs(
      ".shared .align 16 .b8 tile[256]; mad.lo.u32 r0, thread, 0x8080808, 0x3020100;\n"
      "add.u32 r1, r0, 0x4040404; mov.u32 r9, tile; mad.lo.u32 r8, thread, 8, r9;\n"
      "st.shared.v2.u32 [r8], {r0, r1}; bar.sync 0; mad.lo.u32 r9, thread, 16, r9;\n"
      "ldmatrix.sync.aligned.m16n16.x1.trans.shared.b8 {r2, r3}, [r9];\n"
      "mad.wide.u32 own, thread, 8, base; st.v2.u32 [own], {r2, r3}; }\n",
      text.file);
  ptx_module *module = source_load(&text, 100, &device);
  cr_assert_eq(run(module, 0, 1, 32, &device), PTX_OK, "%s", device.report.text);
  for (size_t lane = 0; lane < 32; lane++) {
    uint32_t column = (lane % 4 * 64 + lane / 4) * 0x1010101 + 0x30201000;
    cr_expect_arr_eq(&device.words[2 * lane], ((uint32_t[]){column, column + 0x8080808}), 8);
  }
  unload(module, &device);
}

/* Element (row, column) of matrix m starts as 64 m + 8 row + column. */
Test(matrix, loads_stores_and_transposes) {
  source text;
  source_open(&text, "sm_90");
  source_add_kernel(&text, 0);
  fputs(
      ".shared .align 16 .b8 tile[256]; mad.lo.u32 r0, thread, 0x20002, 0x10000;\n"
      "add.u32 r1, r0, 0x400040; mov.u32 r9, tile; mad.lo.u32 r9, thread, 16, r9;\n"
      "stmatrix.sync.aligned.m8n8.x2.shared.b16 [r9], {r0, r1}; bar.sync 0;\n"
      "ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {r2, r3}, [r9];\n"
      "movmatrix.sync.aligned.m8n8.trans.b16 r4, r3; ld.shared.u32 r5, [tile + 148];\n"
      "mad.wide.u32 own, thread, 16, base; st.v4.u32 [own], {r2, r3, r4, r5}; }\n",
      text.file);
  ptx_module *module = source_load(&text, 90, &device);
  cr_assert_eq(run(module, 0, 1, 32, &device), PTX_OK, "%s", device.report.text);
  for (uint32_t lane = 0; lane < 32; lane++) {
    uint32_t transposed = (lane % 4 * 16 + lane / 4) * 0x10001 + 0x80000;
    const uint32_t expected[] = {transposed, transposed + 0x400040, lane * 0x20002 + 0x410040,
                                 0x4B004A};
    cr_expect_arr_eq(&device.words[4 * lane], expected, sizeof expected, "lane %u", lane);
  }
  unload(module, &device);
}
