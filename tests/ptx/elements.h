/* The types of matrix elements, for tests that multiply small whole numbers. */
#ifndef TESTS_PTX_ELEMENTS_H
#define TESTS_PTX_ELEMENTS_H

#include "tests/ptx/harness.h"

/* The bits that an element takes, and the codes of 0, 1, 2 and -1 (all ones, if it has no sign). */
typedef struct element {
  const char *name;
  unsigned bits;
  int last;
  uint64_t codes[4];
} element;

static const element f16 = {"f16", 16, -1, {0, 0x3C00, 0x4000, 0xBC00}},
                     bf16 = {"bf16", 16, -1, {0, 0x3F80, 0x4000, 0xBF80}},
                     tf32 = {"tf32", 32, -1, {0, 0x3F801FFF, 0x40000000, 0xBF800000}},
                     f32 = {"f32", 32, -1, {0, 0x3F800000, 0x40000000, 0xBF800000}},
                     f64 = {"f64", 64, -1, {0, 0x3FFul << 52, 0x400ul << 52, 0xBFFul << 52}},
                     e4m3 = {"e4m3", 8, -1, {0, 0x38, 0x40, 0xB8}},
                     e5m2 = {"e5m2", 8, -1, {0, 0x3C, 0x40, 0xBC}},
                     e3m2 = {"e3m2", 8, -1, {0, 0x0C, 0x10, 0x2C}},
                     e2m1 = {"e2m1", 8, -1, {0, 0x08, 0x10, 0x28}},
                     s32 = {"s32", 32, -1, {0, 1, 2, 0xFFFFFFFF}},
                     s8 = {"s8", 8, -1, {0, 1, 2, 0xFF}}, u8 = {"u8", 8, 255, {0, 1, 2, 0xFF}},
                     s4 = {"s4", 4, -1, {0, 1, 2, 0xF}}, u4 = {"u4", 4, 15, {0, 1, 2, 0xF}},
                     b1 = {"b1", 1, 0, {0, 1}};

/* The sum in a register. The parity of `index` chooses between two of f16. */
static inline double value_of(const element *type, uint64_t bits, unsigned index) {
  union {
    uint64_t bits;
    double as_double;
    float as_float;
    int32_t as_integer;
  } value = {bits};
  if (type != &f16)
    return type == &f64   ? value.as_double
           : type == &f32 ? (double)value.as_float
                          : value.as_integer;
  uint32_t half = bits >> 16 * (index % 2);
  value.bits = (half & 0x8000) << 16 | (half & 0x7FFF) << 13;
  return value.as_float * 0x1p112;
}

static inline void write_fragment(FILE *file, char prefix, unsigned first, unsigned count) {
  for (unsigned i = 0; i < count; i++) fprintf(file, "%c%c%u", i ? ',' : '{', prefix, first + i);
  fputc('}', file);
}

#endif
