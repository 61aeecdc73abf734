/* Loops over the lanes of a warp, written once and compiled for each level of the host's ISA. */
#ifndef EMULATOR_PTX_LANES_H
#define EMULATOR_PTX_LANES_H

#include <string.h>

#include "emulator/ptx/code.h"

#define PTX_INLINE static inline __attribute__((always_inline))

/* PTX_VERSIONED(name, parameters, call) defines two functions that run `call`, and
 * PTX_VERSIONS(name) lists them for ptx_host_version() to index. The compilers' own target_clones
 * would do, but its resolvers crash under ThreadSanitizer and Clang cannot ask for AVX2 with FMA.
 */
#if defined(__x86_64__) && !defined(__clang_analyzer__) /* One version is enough to analyse. */
#define PTX_VERSIONED(name, parameters, call)      \
  static void name##_portable parameters { call; } \
  __attribute__((target("avx2,fma"))) static void name##_avx2 parameters { call; }
#define PTX_VERSIONS(name) \
  { name##_portable, name##_avx2 }
static inline int ptx_host_version(void) {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}
#else
#define PTX_VERSIONED(name, parameters, call) \
  static void name##_portable parameters { call; }
#define PTX_VERSIONS(name) \
  { name##_portable, name##_portable }
static inline int ptx_host_version(void) { return 0; }
#endif

/* `call` sees `warp`, `instruction` and `lanes`. */
#define PTX_VERSIONED_EFFECT(name, call)                                                           \
  PTX_VERSIONED(name, (ptx_warp * warp, const ptx_instruction *instruction, ptx_mask lanes), call) \
  static ptx_effect *const name[2] = PTX_VERSIONS(name)

/* Rows overlap whole or not at all, so lanes are independent. */
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed" /* Some loops cannot be vectorised. */
#define PTX_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define PTX_INDEPENDENT _Pragma("GCC ivdep")
#endif

#define PTX_EACH_LANE(lane) PTX_INDEPENDENT for (int lane = 0; lane < PTX_LANES; lane++)

#define PTX_EACH_LANE_IN(lane, mask)                                       \
  for (ptx_mask lane##_rest = (mask), lane;                                \
       lane##_rest && (lane = (ptx_mask)__builtin_ctz(lane##_rest), true); \
       lane##_rest &= lane##_rest - 1)

/* Unlike a shift by the lane's number, a table vectorises on every host. */
#define PTX_FOUR_BITS(n) 1u << (n), 2u << (n), 4u << (n), 8u << (n)
static const ptx_mask ptx_lane_bits[PTX_LANES] = {
    PTX_FOUR_BITS(0),  PTX_FOUR_BITS(4),  PTX_FOUR_BITS(8),  PTX_FOUR_BITS(12),
    PTX_FOUR_BITS(16), PTX_FOUR_BITS(20), PTX_FOUR_BITS(24), PTX_FOUR_BITS(28)};

/* All ones or all zeros. */
PTX_INLINE uint32_t ptx_spread(bool condition) { return -(uint32_t)condition; }

PTX_INLINE uint32_t ptx_choose(bool condition, uint32_t if_true, uint32_t if_false) {
  return condition ? if_true : if_false;
}

PTX_INLINE void ptx_blend(uint32_t *row, const uint32_t *values, ptx_mask lanes) {
  PTX_EACH_LANE(lane) row[lane] = ptx_choose(lanes & ptx_lane_bits[lane], values[lane], row[lane]);
}

/* Those of `lanes` whose word in `row` is `value`. */
PTX_INLINE ptx_mask ptx_lanes_with(const uint32_t *row, uint32_t value, ptx_mask lanes) {
  ptx_mask equal = 0;
  for (int lane = 0; lane < PTX_LANES; lane++)
    equal |= ptx_spread(row[lane] == value) & ptx_lane_bits[lane];
  return equal & lanes;
}

#define PTX_BIT_CAST(name, to, from)        \
  PTX_INLINE to name(from value) {          \
    to result;                              \
    memcpy(&result, &value, sizeof result); \
    return result;                          \
  }
PTX_BIT_CAST(ptx_float, float, uint32_t)
PTX_BIT_CAST(ptx_float_bits, uint32_t, float)
PTX_BIT_CAST(ptx_double, double, uint64_t)
PTX_BIT_CAST(ptx_double_bits, uint64_t, double)

#define PTX_SIGN_BIT 0x80000000u
#define PTX_INFINITY_BITS 0x7F800000u
#define PTX_NAN_BITS 0x7FFFFFFFu

/* The one NaN that single-precision instructions produce. */
PTX_INLINE uint32_t ptx_canonical_bits(float value) {
  return ptx_choose(__builtin_isnan(value), PTX_NAN_BITS, ptx_float_bits(value));
}

/* The views of an operand. A pair is a 64-bit value kept in halves, which vectorises better. */
typedef struct ptx_pair {
  uint32_t low, high;
} ptx_pair;

#define PTX_VIEW(view, type, rows, read, low, high)                              \
  typedef type ptx_##view;                                                       \
  enum { PTX_ROWS_##view = rows };                                               \
  PTX_INLINE type ptx_get_##view(const uint32_t *row, int lane) { return read; } \
  PTX_INLINE void ptx_put_##view(uint32_t *row, int lane, type value) {          \
    row[lane] = low;                                                             \
    if (rows == 2) row[PTX_LANES + lane] = high;                                 \
  }
PTX_VIEW(u32, uint32_t, 1, row[lane], value, 0)
PTX_VIEW(s32, int32_t, 1, (int32_t)row[lane], (uint32_t)value, 0)
PTX_VIEW(f32, float, 1, ptx_float(row[lane]), ptx_canonical_bits(value), 0)
PTX_VIEW(u64, uint64_t, 2, row[lane] | (uint64_t)row[PTX_LANES + lane] << 32, value, value >> 32)
PTX_VIEW(s64, int64_t, 2, (int64_t)ptx_get_u64(row, lane), value, (uint64_t)value >> 32)
PTX_VIEW(f64, double, 2, ptx_double(ptx_get_u64(row, lane)), ptx_double_bits(value),
         ptx_double_bits(value) >> 32)
PTX_VIEW(halves, ptx_pair, 2, ((ptx_pair){row[lane], row[PTX_LANES + lane]}), value.low, value.high)

typedef bool ptx_predicate;
PTX_INLINE bool ptx_get_predicate(const uint32_t *row, int lane) {
  return row[0] & ptx_lane_bits[lane];
}

typedef struct ptx_operation {
  ptx_compute *versions[2];
  uint8_t result_rows;
} ptx_operation;

#define PTX_COMPUTE_PARAMETERS                                                            \
  (uint32_t * d_row, const uint32_t *a_row, const uint32_t *b_row, const uint32_t *c_row, \
   __attribute__((unused)) uint32_t option)

#define PTX_READ_OPERANDS(A, B, C)                              \
  __attribute__((unused)) ptx_##A a = ptx_get_##A(a_row, lane); \
  __attribute__((unused)) ptx_##B b = ptx_get_##B(b_row, lane); \
  __attribute__((unused)) ptx_##C c = ptx_get_##C(c_row, lane)

#define PTX_DEFINE_OPERATION(name, rows, body)      \
  PTX_VERSIONED(name, PTX_COMPUTE_PARAMETERS, body) \
  static const ptx_operation name = {PTX_VERSIONS(name), rows}

/* Defines the ptx_operation `name`: d = expression, of a, b, c and option in the given views. */
#define PTX_OPERATION(name, D, A, B, C, expression) \
  PTX_DEFINE_OPERATION(                             \
      name, PTX_ROWS_##D, PTX_EACH_LANE(lane) {     \
        PTX_READ_OPERANDS(A, B, C);                 \
        ptx_put_##D(d_row, lane, expression);       \
      })

/* The same, where all operands share one view. */
#define PTX_UNIFORM(name, view, expression) PTX_OPERATION(name, view, view, view, view, expression)
#define PTX_MAPPING(name, to, from, expression) \
  PTX_OPERATION(name, to, from, from, from, expression)

/* An operation that makes a predicate, which is inverted if `option` is PTX_ALL_LANES. */
#define PTX_TEST(name, view, condition)                      \
  PTX_DEFINE_OPERATION(name, 0, {                            \
    ptx_mask passed = 0;                                     \
    for (int lane = 0; lane < PTX_LANES; lane++) {           \
      PTX_READ_OPERANDS(view, view, view);                   \
      passed |= ptx_spread(condition) & ptx_lane_bits[lane]; \
    }                                                        \
    *d_row = passed ^ option;                                \
  })

#endif
