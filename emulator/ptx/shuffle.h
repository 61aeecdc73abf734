/* Vectors of words, for the shuffles that compilers do not find by themselves. */
#ifndef EMULATOR_PTX_SHUFFLE_H
#define EMULATOR_PTX_SHUFFLE_H

#include "emulator/ptx/lanes.h"

/* Both may lie anywhere in memory of any type. */
typedef uint32_t ptx_octet __attribute__((vector_size(32), aligned(1), may_alias));
typedef uint32_t ptx_quartet __attribute__((vector_size(16), aligned(1), may_alias));

#ifdef __clang__
#define PTX_SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define PTX_SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (__typeof__(a)){__VA_ARGS__})
#endif

PTX_INLINE void ptx_transpose_quartets(ptx_quartet *const *to, ptx_quartet *const *from) {
  ptx_quartet a = PTX_SHUFFLE(*from[0], *from[2], 0, 4, 1, 5);
  ptx_quartet b = PTX_SHUFFLE(*from[0], *from[2], 2, 6, 3, 7);
  ptx_quartet c = PTX_SHUFFLE(*from[1], *from[3], 0, 4, 1, 5);
  ptx_quartet d = PTX_SHUFFLE(*from[1], *from[3], 2, 6, 3, 7);
  *to[0] = PTX_SHUFFLE(a, c, 0, 4, 1, 5);
  *to[1] = PTX_SHUFFLE(a, c, 2, 6, 3, 7);
  *to[2] = PTX_SHUFFLE(b, d, 0, 4, 1, 5);
  *to[3] = PTX_SHUFFLE(b, d, 2, 6, 3, 7);
}

/* Transposes the 4x4 matrix of the low halves of four octets, and that of their high halves. */
PTX_INLINE void ptx_transpose_halves(ptx_octet *to, const ptx_octet *from) {
  ptx_octet a = PTX_SHUFFLE(from[0], from[2], 0, 8, 1, 9, 4, 12, 5, 13);
  ptx_octet b = PTX_SHUFFLE(from[0], from[2], 2, 10, 3, 11, 6, 14, 7, 15);
  ptx_octet c = PTX_SHUFFLE(from[1], from[3], 0, 8, 1, 9, 4, 12, 5, 13);
  ptx_octet d = PTX_SHUFFLE(from[1], from[3], 2, 10, 3, 11, 6, 14, 7, 15);
  to[0] = PTX_SHUFFLE(a, c, 0, 8, 1, 9, 4, 12, 5, 13);
  to[1] = PTX_SHUFFLE(a, c, 2, 10, 3, 11, 6, 14, 7, 15);
  to[2] = PTX_SHUFFLE(b, d, 0, 8, 1, 9, 4, 12, 5, 13);
  to[3] = PTX_SHUFFLE(b, d, 2, 10, 3, 11, 6, 14, 7, 15);
}

#endif
