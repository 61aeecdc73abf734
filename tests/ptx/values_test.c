/* One instruction, known inputs, and the result that the ISA defines. */
#include <fenv.h>
#include <inttypes.h>

#include "tests/ptx/harness.h"

/* The inputs are a, b and c, with their low words in a32... and halves in a16... The result goes
 * to d, d32, d16 or the predicate p. */
typedef struct value_case {
  const char *text;
  uint64_t expected, a, b, c;
} value_case;

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

#define ONES UINT64_MAX
#define TOP 0x8000000000000000
#define ONE 0x3F800000
#define TINY 0x30800000 /* 2^-30 */
#define INF 0x7F800000
#define NAN32 0x7FFFFFFF
#define MINUS 0x80000000
#define ONE64 0x3FF0000000000000
#define THREE64 0x4008000000000000

static void check(const value_case *cases, size_t count) {
  static test_device device;
  source text;
  source_open(&text, "sm_100a");
  source_add_kernel(&text, 0);
  fputs(
      ".reg .b64 a, b, c, d; .reg .b32 a32, b32, c32, d32; .reg .b16 a16, b16, c16, d16;\n"
      ".reg .pred p, skips; .reg .b8 byte; setp.eq.u32 skips, thread, 1; @skips bra end;\n",
      text.file);
  for (size_t i = 0; i < count; i++) {
    const uint64_t inputs[] = {cases[i].a, cases[i].b, cases[i].c};
    for (int j = 0, name = 'a'; j < 3; j++, name++)
      fprintf(text.file, "mov.b64 %c, 0x%" PRIx64 "; cvt.u32.u64 %c32, %c; cvt.u16.u64 %c16, %c;\n",
              name, inputs[j], name, name, name, name);
    fprintf(text.file,
            "mov.b64 d, 0; mov.b32 d32, 0; mov.b16 d16, 0; mov.pred p, 0;\n%s;\n"
            "cvt.u64.u32 w0, d32; cvt.u64.u16 w1, d16; selp.b64 w2, 1, 0, p;\n"
            "or.b64 d, d, w0; or.b64 d, d, w1; or.b64 d, d, w2; st.u64 [base + %zu], d;\n",
            cases[i].text, 8 * i);
  }
  fputs("end: ret; }\n", text.file);
  ptx_module *module = source_load(&text, CAPABILITY, &device);
  /* With a second thread the warp is divergent. The caller's rounding mode must not matter. */
  for (uint32_t threads = 1; threads <= 2; threads++) {
    int mode = threads == 1 ? FE_TONEAREST : FE_UPWARD;
    fesetround(mode);
    cr_assert_eq(run(module, 0, 1, threads, &device), PTX_OK, "%s", device.report.text);
    cr_expect_eq(fegetround(), mode);
    for (size_t i = 0; i < count; i++)
      cr_expect_eq(device.longs[i], cases[i].expected, "%s gives 0x%" PRIx64 ", not 0x%" PRIx64,
                   cases[i].text, device.longs[i], cases[i].expected);
  }
  unload(module, &device);
}

Test(values, integers) {
  static const value_case cases[] = {
      {"add.s64 d, a, b", 0x100000000, 0xFFFFFFFF, 1},
      {"sub.u64 d, a, b", 0xFFFFFFFF, 0x100000000, 1},
      {"add.u16 d16, a16, b16", 1, 0xFFFF, 2},
      {"add.sat.s32 d32, a32, b32", 0x7FFFFFFF, 0x7FFFFFFE, 5},
      {"sub.sat.s32 d32, a32, b32", MINUS, MINUS, 5},
      {"add.u16x2 d32, a32, b32", 0x00030000, 0x0001FFFF, 0x00020001},
      {"add.cc.u32 r0, a32, b32; addc.u32 d32, 7, 0", 8, 0xFFFFFFFF, 1},
      {"add.cc.u64 w0, a, b; addc.cc.u64 w0, a, 0; addc.u64 d, 0, 0", 1, ONES, 1},
      {"sub.cc.u32 r0, 1, 2; subc.u32 d32, 7, 3", 3},
      {"mad.lo.cc.u32 r0, a32, a32, a32; madc.hi.u32 d32, a32, a32, 0", 0xFFFFFFFF, ONES},
      {"mul.hi.u64 d, a, b", ONES - 1, ONES, ONES},
      {"mul.hi.s64 d, a, b", ONES, ONES, 2},
      {"mul.hi.s16 d16, a16, b16", 0xC000, 0x8000, 0x7FFF},
      {"mul.hi.u32 d32, a32, b32", 2, MINUS, 5},
      {"mul.wide.s32 d, a32, 8", ONES - 15, 0xFFFFFFFE},
      {"mul.wide.u32 d, a32, 8", 0x7FFFFFFF0, 0xFFFFFFFE},
      {"mul.wide.s16 d32, a16, b16", 0xFFFFFFFA, 0xFFFE, 3},
      {"mad.wide.s32 d, a32, b32, c", 4, 0xFFFFFFFE, 3, 10},
      {"mad.hi.sat.s32 d32, a32, a32, c32", 0x7FFFFFFF, MINUS, 0, 0x70000000},
      {"mul24.lo.s32 d32, a32, b32", 0xFFFFFFFD, 0x12FFFFFF, 3},
      {"mad24.hi.u32 d32, a32, a32, 1", 0x40000001, 0x800000},
      {"sad.s32 d32, a32, b32, 10", 15, 0xFFFFFFFE, 3},
      {"div.s32 d32, a32, b32", 0xFFFFFFFD, 0xFFFFFFF9, 2},
      {"div.s64 d, a, b", TOP, TOP, ONES},
      {"rem.s16 d16, a16, b16", 0xFFFF, 0xFFF9, 2},
      {"div.u32 d32, a32, b32", 0xFFFFFFFF, 7, 0},
      {"abs.s16 d16, a16", 2, 0xFFFE},
      {"neg.s64 d, a", ONES, 1},
      {"min.s16x2 d32, a32, b32", 0xFFFF0002, 0xFFFF0005, 0x00010002},
      {"max.relu.s32 d32, a32, b32", 0, 0xFFFFFFFE, 0xFFFFFFFD},
      {"max.u64 d, a, b", TOP, TOP, 1},
      {"dp4a.s32.u32 d32, a32, b32, 1000", 1000 - 255 + 2 + 4 + 3, 0xFF010203, 0xFF020201},
      {"dp2a.hi.u32.s32 d32, a32, b32, 1", 1 + 3 * 4 - 2, 0x00020003, 0xFF040000},
  };
  check(cases, COUNT(cases));
}

Test(values, bits) {
  static const value_case cases[] = {
      {"shl.b32 d32, a32, b32", 0, 1, 32},
      {"shl.b64 d, a, 33", 0x600000000, 3},
      {"shl.b64 d, a, 4", 0xF00000010, 0xF0000001},
      {"shr.s64 d, a, 36", 0xFFFFFFFFF8000000, TOP},
      {"shr.s64 d, a, 200", ONES, TOP},
      {"shr.u64 d, a, 32", MINUS, TOP},
      {"shr.u16 d16, a16, 4", 0x0F00, 0xFFFFF000},
      {"shr.s16 d16, a16, 40", 0xFFFF, 0x8000},
      {"shf.l.wrap.b32 d32, a32, b32, 36", 0x1F, 0xF0000000, 1},
      {"shf.r.clamp.b32 d32, a32, b32, 36", 9, 1, 9},
      {"lop3.b32 d32, a32, b32, c32, 0x1A", 0x1A, 0xF0, 0xCC, 0xAA},
      {"lop3.or.b32 _|p, a32, b32, c32, 0x80, p", 1, 3, 6, 2},
      {"cnot.b16 d16, a16", 1, 0x10000},
      {"not.pred p, p", 1},
      {"popc.b64 d32, a", 63, ONES - 1},
      {"clz.b32 d32, a32", 32, 0},
      {"clz.b64 d32, a", 31, 0x100000000},
      {"brev.b32 d32, a32", 0xC0000001, 0x80000003},
      {"bfind.s32 d32, a32", 3, 0xFFFFFFF2},
      {"bfind.u64 d32, a", 0xFFFFFFFF, 0},
      {"bfind.shiftamt.u32 d32, a32", 27, 0x10},
      {"fns.b32 d32, a32, 3, 2", 5, 0xAAAAAAAA},
      {"fns.b32 d32, a32, 2, -1", 1, 0xAAAAAAAA},
      {"bfe.s32 d32, a32, 4, 4", 0xFFFFFFF8, 0x80},
      {"bfe.s32 d32, a32, b32, c32", 0xFFFFFFF8, MINUS, 28, 10},
      {"bfe.s64 d, a, b32, c32", 0, ONES, 3, 0},
      {"bfe.u64 d, a, 60, 10", 0xF, ONES},
      {"bfi.b32 d32, a32, b32, 8, 4", 0xFFFF5FF, 0x35, 0xFFFFFFF},
      {"bmsk.clamp.b32 d32, 28, b32", 0xF0000000, 0, 40},
      {"bmsk.wrap.b32 d32, a32, 2", 6, 33},
      {"szext.clamp.s32 d32, a32, 4", 0xFFFFFFF9, 0x19},
      {"szext.wrap.u32 d32, a32, b32", 0, 0x19, 32},
      {"prmt.b32 d32, a32, b32, 0x7B04", 0x77FF0044, 0x83221100, 0x77665544},
      {"prmt.b32.b4e d32, a32, b32, 1", 0x66770011, 0x33221100, 0x77665544},
      {"prmt.b32.ecl d32, a32, b32, 2", 0x33222222, 0x33221100},
      {"mov.b64 d, {a16, b16, c16, a16}", 0x0001000300020001, 0x70001, 2, 3},
      {"mov.b64 {_, _, d16, _}, a", 3, 0x0004000300020001},
      {"mov.b32 {h0, h1}, a32; mov.b32 d32, {h1, h0}", 0x56781234, 0x12345678},
      {".reg .b128 q; mov.b128 q, {a, b}; mov.b128 {w0, d}, q", TOP, 1, TOP},
      {"mov.f32 d32, 0.1", 0x3DCCCCCD},
      {"mov.u32 d32, 010", 8},
  };
  check(cases, COUNT(cases));
}

Test(values, floats) {
  static const value_case cases[] = {
      {"add.f32 d32, a32, b32", ONE, ONE, TINY},
      {"add.rp.f32 d32, a32, b32", ONE + 1, ONE, TINY},
      {"sub.rz.f32 d32, a32, b32", ONE - 1, ONE, TINY},
      {"sub.rm.f32 d32, a32, a32", MINUS, ONE},
      {"add.f32 d32, a32, a32", 2, 1},
      {"add.ftz.f32 d32, a32, a32", MINUS, MINUS + 1},
      {"mul.ftz.f32 d32, a32, 0.5", 0, 0x00800000},
      {"sub.f32 d32, a32, a32", NAN32, INF},
      {"sub.sat.f32 d32, a32, a32", 0, INF},
      {"mul.sat.f32 d32, a32, 3.0", ONE, ONE},
      {"fma.rn.f32 d32, a32, b32, -1.0", 0xA8800000, ONE + 1, ONE - 2},
      {"fma.rm.f32 d32, a32, b32, c32", MINUS + ONE + 1, MINUS + ONE, ONE, MINUS + TINY},
      {"add.rn.f32x2 d, a, a", 0x4000000000000002, 0x3F80000000000001},
      {"add.rn.f32.f16 d32, a16, b32", 0x40000000, 0x3C00, ONE},
      {"div.rn.f64 d, a, b", 0x3FD5555555555555, ONE64, THREE64},
      {"rcp.rp.f64 d, a", 0x3FD5555555555556, THREE64},
      {"rcp.approx.ftz.f64 d, a", 0x3FD5555500000000, THREE64 + 1},
      {"div.rz.f32 d32, a32, 3.0", 0x3EAAAAAA, ONE},
      {"div.approx.f32 d32, a32, a32", 0, 0x7F000000},
      {"div.full.f32 d32, a32, a32", ONE, 0x7F000000},
      {"sqrt.rp.f32 d32, 2.0", 0x3FB504F4},
      {"rsqrt.approx.f32 d32, 4.0", 0x3F000000},
      {"ex2.approx.f32 d32, 0.5", 0x3FB504F3},
      {"ex2.approx.f32 d32, -149.0", 1},
      {"ex2.approx.ftz.f32 d32, -149.0", 0},
      {"ex2.approx.f32 d32, a32", INF, INF},
      {"lg2.approx.f32 d32, 0.25", 0xC0000000},
      {"cos.approx.f32 d32, a32", ONE, 0},
      {"sin.approx.f32 d32, 1.0", 0x3F576AA4},
      {"tanh.approx.f32 d32, a32", MINUS + ONE, MINUS + INF},
      {"min.f32 d32, a32, b32", MINUS, 0, MINUS},
      {"max.f32 d32, a32, b32", ONE, NAN32, ONE},
      {"max.f64 d, a, b", ONE64, ONE64, ONES},
      {"max.NaN.f32 d32, a32, b32", NAN32, ONE, INF + 1},
      {"max.xorsign.abs.f32 d32, -2.0, 1.0", 0xC0000000},
      {"min.abs.f32 d32, -2.0, 3.0, -1.0", ONE},
      {"copysign.f32 d32, -2.0, 1.0", MINUS + ONE},
      {"abs.f64 d, a", ONE64, TOP + ONE64},
      {"neg.ftz.f32 d32, a32", MINUS, 1},
      {"testp.subnormal.f32 p, a32", 1, MINUS + 1},
      {"testp.normal.f64 p, a", 1, 0},
      {"testp.notanumber.f32 p, a32", 0, INF},
      {"add.f16 d16, a16, b16", 0x3C02, 0x3C01, 0x1000},
      {"mul.f16x2 d32, a32, b32", 0x7C000001, 0x7BFF0002, 0x40003800},
      {"add.ftz.f16 d16, a16, a16", 0, 0x0200},
      {"fma.rn.bf16 d16, a16, b16, c16", 0x3FC1, 0x3FC0, 0x3F81, 0x8080},
      {"fma.rn.relu.f16 d16, a16, b16, c16", 0, 0xBC00, 0x3C00},
      {"min.NaN.bf16x2 d32, a32, b32", 0x7FFFBF80, 0x7FC0BF80, 0x3F803F80},
      {"max.xorsign.abs.f16x2 d32, a32, b32", 0x4000C000, 0xC0004000, 0xBC00BC00},
      {"neg.bf16x2 d32, a32", 0xBF803F80, 0x3F80BF80},
      {"ex2.approx.f16x2 d32, a32", 0x40003C00, 0x3C000000},
  };
  check(cases, COUNT(cases));
}

Test(values, comparisons) {
  static const value_case cases[] = {
      {"setp.lt.s16 p, a16, b16", 1, 0x8000, 1},
      {"setp.hs.u64 p, a, b", 1, 0x100000000, 0xFFFFFFFF},
      {"setp.le.s64 p, a, b", 0, MINUS, 1},
      {"setp.ne.f32 p, a32, b32", 0, NAN32, ONE},
      {"setp.neu.f32 p, a32, b32", 1, NAN32, ONE},
      {"setp.ge.f64 p, a, b", 0, ONES, ONE64},
      {"setp.ltu.f32 p, a32, a32", 0, ONE},
      {"setp.geu.f32 p, a32, a32", 1, ONE},
      {"setp.eq.ftz.f32 p, a32, b32", 1, 1, MINUS},
      {"setp.gt.and.s32 p0|p, a32, b32, !p", 1, 1, 2},
      {"@!p setp.eq.u32 p|p0, 1, 1; selp.u32 d32, 2, 4, p0", 5},
      {"setp.lt.f16x2 p0|p, a32, b32", 1, 0x00004000, 0x3C003C00},
      {"set.lt.f32.s32 d32, a32, b32", ONE, 1, 2},
      {"set.eq.u32.bf16x2 d32, a32, b32", 0xFFFF0000, 0x3F803F80, 0x3F800000},
      {"set.gt.f16.f32 d16, a32, b32", 0x3C00, ONE},
      {"slct.b64.f32 d, a, b, c32", TOP, TOP, 2, MINUS},
      {"slct.u16.s32 d16, a16, b16, c32", 2, 1, 2, MINUS},
  };
  check(cases, COUNT(cases));
}

Test(values, conversions) {
  static const value_case cases[] = {
      {"cvt.s64.s8 d, a16", ONES, 0x01FF},
      {"cvt.s8.u32 d32, a32", 0xFFFFFF80, 0x180},
      {"cvt.sat.u8.s32 d32, a32", 0, MINUS},
      {"cvt.sat.s64.u64 d, a", TOP - 1, ONES},
      {"cvt.pack.sat.s16.s32 d32, a32, b32", 0x7FFF8000, 0x10000, MINUS},
      {"cvt.pack.sat.u4.s32.b32 d32, 20, 3, c32", 0xABF3, 0, 0, 0xAB},
      {"cvt.rni.s32.f32 d32, 2.5", 2},
      {"cvt.rmi.s16.f32 d16, -2.5", 0xFFFD},
      {"cvt.rzi.s32.f32 d32, a32", 0x7FFFFFFF, INF},
      {"cvt.rzi.s32.f32 d32, a32", 0, NAN32},
      {"cvt.rzi.u32.f32 d32, -3.0", 0},
      {"cvt.rzi.u64.f32 d, a32", TOP, NAN32},
      {"cvt.rzi.u64.f32 d, a32", ONES, INF},
      {"cvt.rzi.s32.f64 d32, a", MINUS, ONES},
      {"cvt.rpi.f32.f32 d32, a32", ONE, 1},
      {"cvt.rn.f32.u32 d32, a32", 0x4F800000, 0xFFFFFFFF},
      {"cvt.rz.f32.s32 d32, a32", 0x4EFFFFFF, 0x7FFFFFFF},
      {"cvt.rn.f32.u64 d32, a", 0x5F000001, 0x8000008000000001},
      {"cvt.rm.f64.s64 d, a", 0x43DFFFFFFFFFFFFF, TOP - 1},
      {"cvt.rm.f64.s64 d, a", 0, 0},
      {"cvt.rn.bf16.s32 d16, a32", 0x4E81, 0x40400001},
      {"cvt.rp.f32.f64 d32, a", ONE + 1, ONE64 + 1},
      {"cvt.rn.f16.f64 d16, a", 0x3C01, 0x3FF0020000000001},
      {"cvt.rn.f16.f32 d16, 65520.0", 0x7C00},
      {"cvt.rz.f16.f32 d16, 1e9", 0x7BFF},
      {"cvt.rm.f16.f32 d16, a32", 0x8001, MINUS + 1},
      {"cvt.rn.satfinite.f16.f32 d16, a32", 0xFBFF, MINUS + INF},
      {"cvt.f32.f16 d32, a16", 0x33800000, 1},
      {"cvt.f64.bf16 d, a16", ONE64, 0x3F80},
      {"cvt.rn.bf16.f32 d16, a32", 0x7FFF, INF + 1},
      {"cvt.rn.relu.bf16x2.f32 d32, a32, -1.0", 0x3F800000, 0x3F808000},
      {"cvt.rs.bf16x2.f32 d32, a32, a32, c32", 0x3F813F80, 0x3F804000, 0, 0xC000BFFF},
      {"cvt.rna.tf32.f32 d32, a32", 0x3F802000, 0x3F801000},
      {"cvt.rn.tf32.f32 d32, a32", ONE, 0x3F801000},
      {"cvt.sat.f32.f32 d32, a32", 0, NAN32},
      {"cvt.rn.satfinite.e4m3x2.f32 d16, 1000.0, a32", 0x7E7F, NAN32},
      {"cvt.rn.satfinite.e5m2x2.f16x2 d16, a32", 0xFB3C, 0xFC003C80},
      {"cvt.rn.f16x2.e4m3x2 d32, a16", 0x5F001800, 0x7E01},
      {"cvt.rn.satfinite.e2m3x2.f32 d16, -100.0, 0.125", 0x3F01},
      {"cvt.rn.f16x2.e3m2x2 d32, a16", 0x4F00AC00, 0x1F21},
      {"cvt.rn.satfinite.e2m1x2.f32 byte, 2.5, -9.0; cvt.rn.f16x2.e2m1x2 d32, byte", 0x4000C600},
      {"cvt.rp.satfinite.ue8m0x2.f32 d16, 3.0, a32", 0x81FE, INF},
      {"cvt.rn.bf16x2.ue8m0x2 d32, a16", 0x3F800040, 0x7F00},
  };
  check(cases, COUNT(cases));
}

/* Sets the word at `own` + 8192 to a, applies the update, and reads it back. */
#define UPDATE(text) "st.u64 [own + 8192], a; " text "; ld.u64 d, [own + 8192]"

Test(values, memory) {
  static const value_case cases[] = {
      {"st.u64 [own + 8192], a; ld.global.nc.L2::128B.s8 d, [own + 8193]", ONES - 1, 0xFE00},
      {"st.u64 [own + 8192], a; ld.v4.s16 {r0, _, d32, r1}, [own + 8192]", 0xFFFF8001,
       0x800100000000},
      {UPDATE("st.global.cs.v2.u8 [own + 8194], {b32, c32}"), 0x03020001, 1, 0x702, 3},
      {"st.global.v4.u64 [own + 8192], {a, b, c, a}; ld.u64 d, [own + 8208]", 3, 1, 2, 3},
      {"createpolicy.fractional.L2::evict_last.b64 w0, 1.0; prefetch.global.L2 [own];"
       "fence.sc.gpu; " UPDATE("st.global.L2::cache_hint.u8 [own + 8192], 9, w0"),
       9},
      {UPDATE("atom.min.s64 w0, [own + 8192], b"), ONES, 1, ONES},
      {UPDATE("red.max.u32 [own + 8192], b32"), MINUS, 1, MINUS},
      {UPDATE("red.inc.u32 [own + 8192], 5"), 0, 5},
      {UPDATE("red.dec.u32 [own + 8192], 5"), 5, 0},
      {UPDATE("atom.cas.b16 h0, [own + 8194], 2, 7"), 0x70001, 0x20001},
      {UPDATE("atom.cas.b64 w0, [own + 8192], 2, 7"), 1, 1},
      {"st.u64 [own + 8192], a; atom.exch.b64 d, [own + 8192], 7", TOP, TOP},
      {UPDATE("red.global.add.f32 [own + 8192], b32"), 0, 1, 1},
      {UPDATE("red.add.noftz.f16x2 [own + 8192], b32"), 0x40000002, 0x3C000001, 0x3C000001},
      {UPDATE("red.global.add.v2.f32 [own + 8192], {b32, c32}"), 0x4000000000000000,
       ONE * 0x100000000, 0, ONE},
      {UPDATE("atom.global.max.noftz.v2.bf16 {h0, h1}, [own + 8192], {b16, c16}"), 0x3F804000,
       0x3F803F80, 0x4000, 0xC000},
  };
  check(cases, COUNT(cases));
}
