/* ldmatrix, stmatrix and movmatrix. */
#include "emulator/ptx/instructions/decode.h"
#include "emulator/ptx/instructions/tiles.h"
#include "emulator/ptx/machine/access.h"

enum { MOST_MATRICES = 4 };

/* Lane 8m + i gives the address of line i of matrix m. */
PTX_INLINE void move_matrices(ptx_warp *warp, const ptx_instruction *instruction, ptx_mask lanes,
                              uint32_t direction) {
  ptx_access access;
  ptx_access_start(&access, lanes >> (PTX_LANES - PTX_TILE_SIDE * instruction->list_count),
                   PTX_TILE_LINE_SIZE, direction);
  do {
    ptx_locate[warp->block->host_version](warp, instruction, &access);
    if (access.space != PTX_SHARED)
      ptx_fault(warp, instruction, access.lanes, PTX_ILLEGAL_ADDRESS,
                "the matrix is not in shared memory");
  } while (access.remaining);
  for (size_t i = 0; i < instruction->list_count; i++)
    ptx_move_tile(warp->block->shared, access.offsets + PTX_TILE_SIDE * i,
                  (uint8_t *)ptx_row(warp, instruction->list[i]),
                  direction | (instruction->option & PTX_TILE_TRANSPOSES));
}

PTX_VERSIONED_EFFECT(load_matrices, move_matrices(warp, instruction, lanes, 0));
PTX_VERSIONED_EFFECT(store_matrices, move_matrices(warp, instruction, lanes, PTX_TILE_STORES));

static void transpose_row(ptx_warp *warp, const ptx_instruction *instruction, ptx_mask lanes) {
  (void)lanes;
  ptx_tile_line lines[PTX_TILE_SIDE];
  memcpy(lines, ptx_row(warp, instruction->a), sizeof lines);
  ptx_transpose_tile(lines);
  memcpy(ptx_row(warp, instruction->d), lines, sizeof lines);
}

static bool take_common_modifiers(ptx_parser *parser) {
  ptx_expect_choice(parser, "sync");
  ptx_expect_choice(parser, "aligned");
  ptx_expect_choice(parser, "m8n8");
  ptx_expect_type(parser, PTX_SET(B16));
  ptx_expect_operands(parser, 2);
  return ptx_take(parser, "trans");
}

static void decode_transfer(ptx_parser *parser, int is_store) {
  bool transposes = take_common_modifiers(parser);
  size_t count = (size_t)1 << ptx_expect_choice(parser, "x1 x2 x4");
  ptx_space space = ptx_take_space(parser, 1 << PTX_SHARED);
  ptx_require(parser, true, is_store ? 90 : 75);
  const ptx_operand *items = ptx_items(parser, ptx_operand_at(parser, is_store), count);
  ptx_slot rows[MOST_MATRICES];
  for (size_t i = 0; i < count; i++)
    rows[i] = (is_store ? ptx_read : ptx_target)(parser, &items[i], PTX_B32);
  ptx_instruction access = ptx_access_at(parser, ptx_operand_at(parser, !is_store), space);
  access.kind = PTX_ALIGNED_EFFECT;
  access.effect = (is_store ? store_matrices : load_matrices)[parser->host_version];
  access.option = transposes * PTX_TILE_TRANSPOSES;
  ptx_emit_with_list(parser, access, rows, count, is_store ? 0 : count);
}

static void decode_movmatrix(ptx_parser *parser, int variant) {
  (void)variant;
  ptx_forbid(parser, !take_common_modifiers(parser));
  ptx_emit(parser, (ptx_instruction){.kind = PTX_ALIGNED_EFFECT,
                                     .effect = transpose_row,
                                     .a = ptx_source(parser, 1, PTX_B32),
                                     .d = ptx_target(parser, ptx_operand_at(parser, 0), PTX_B32)});
}

const ptx_opcode ptx_matrix_move_opcodes[] = {{"ldmatrix", decode_transfer, false},
                                              {"stmatrix", decode_transfer, true},
                                              {"movmatrix", decode_movmatrix, 0},
                                              {0}};
