#include "base/bit_packing.h"

/* Inlined with a constant width, so that the compiler vectorises each loop. */
#define FOR_CONSTANT_WIDTH(function, to, from, count, bits) \
  ((bits) == 4   ? function(to, from, count, 4)             \
   : (bits) == 2 ? function(to, from, count, 2)             \
                 : function(to, from, count, 1))

static inline uint8_t pack_byte(const uint8_t *elements, size_t count, unsigned bits) {
  unsigned byte = 0;
  for (size_t i = 0; i < count; i++) byte |= (elements[i] & ((1U << bits) - 1)) << (i * bits);
  return (uint8_t)byte;
}

static inline void pack(uint8_t *packed, const uint8_t *elements, size_t count, unsigned bits) {
  size_t per_byte = 8 / bits, whole = count / per_byte, rest = count % per_byte;
  for (size_t i = 0; i < whole; i++) packed[i] = pack_byte(elements + i * per_byte, per_byte, bits);
  if (rest) packed[whole] = pack_byte(elements + whole * per_byte, rest, bits);
}

static inline void unpack_byte(uint8_t *elements, unsigned byte, size_t count, unsigned bits) {
  for (size_t i = 0; i < count; i++) elements[i] = (byte >> (i * bits)) & ((1U << bits) - 1);
}

static inline void unpack(uint8_t *elements, const uint8_t *packed, size_t count, unsigned bits) {
  size_t per_byte = 8 / bits, whole = count / per_byte, rest = count % per_byte;
  for (size_t i = 0; i < whole; i++)
    unpack_byte(elements + i * per_byte, packed[i], per_byte, bits);
  if (rest) unpack_byte(elements + whole * per_byte, packed[whole], rest, bits);
}

void xlagpu_bits_pack(uint8_t *packed, const uint8_t *elements, size_t count, unsigned bits) {
  FOR_CONSTANT_WIDTH(pack, packed, elements, count, bits);
}

void xlagpu_bits_unpack(uint8_t *elements, const uint8_t *packed, size_t count, unsigned bits) {
  FOR_CONSTANT_WIDTH(unpack, elements, packed, count, bits);
}
