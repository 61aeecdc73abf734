/* Elements of 1, 2 or 4 bits: packed with the first in the lowest bits, or one to a byte. */
#ifndef XLAGPU_BASE_BIT_PACKING_H
#define XLAGPU_BASE_BIT_PACKING_H

#include <stddef.h>
#include <stdint.h>

/* Writes (count * bits + 7) / 8 bytes. `packed` may be `elements`. */
void xlagpu_bits_pack(uint8_t *packed, const uint8_t *elements, size_t count, unsigned bits);
/* The high bits of each element come out as zero. */
void xlagpu_bits_unpack(uint8_t *elements, const uint8_t *packed, size_t count, unsigned bits);

#endif
