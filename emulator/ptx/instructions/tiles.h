/* A tile is an 8x8 matrix of 16-bit elements. It fills one row of registers in the order in which
 * it lies in memory: four lanes to each line of 16 bytes. */
#ifndef EMULATOR_PTX_INSTRUCTIONS_TILES_H
#define EMULATOR_PTX_INSTRUCTIONS_TILES_H

#include "emulator/ptx/lanes.h"

enum { PTX_TILE_SIDE = 8, PTX_TILE_LINE_SIZE = 16 };
enum { PTX_TILE_TRANSPOSES = 1, PTX_TILE_STORES = 2 };

typedef uint16_t ptx_tile_line __attribute__((vector_size(PTX_TILE_LINE_SIZE)));

/* Interleaving the two halves of the matrix three times transposes it. */
PTX_INLINE void ptx_transpose_tile(ptx_tile_line lines[PTX_TILE_SIDE]) {
  for (int round = 0; round < 3; round++) {
    ptx_tile_line mixed[PTX_TILE_SIDE];
    for (int i = 0; i < PTX_TILE_SIDE / 2; i++) {
      ptx_tile_line a = lines[i], b = lines[i + PTX_TILE_SIDE / 2];
      mixed[2 * i] = (ptx_tile_line){a[0], b[0], a[1], b[1], a[2], b[2], a[3], b[3]};
      mixed[2 * i + 1] = (ptx_tile_line){a[4], b[4], a[5], b[5], a[6], b[6], a[7], b[7]};
    }
    for (int i = 0; i < PTX_TILE_SIDE; i++) lines[i] = mixed[i];
  }
}

PTX_INLINE void ptx_move_tile(uint8_t *memory, const uint32_t *offsets, uint8_t *row,
                              uint32_t option) {
  ptx_tile_line lines[PTX_TILE_SIDE];
  for (int i = 0; i < PTX_TILE_SIDE; i++)
    memcpy(&lines[i], option & PTX_TILE_STORES ? row + i * PTX_TILE_LINE_SIZE : memory + offsets[i],
           PTX_TILE_LINE_SIZE);
  if (option & PTX_TILE_TRANSPOSES) ptx_transpose_tile(lines);
  for (int i = 0; i < PTX_TILE_SIDE; i++)
    memcpy(option & PTX_TILE_STORES ? memory + offsets[i] : row + i * PTX_TILE_LINE_SIZE, &lines[i],
           PTX_TILE_LINE_SIZE);
}

#endif
