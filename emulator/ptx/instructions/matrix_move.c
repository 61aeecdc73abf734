/* ldmatrix, stmatrix and movmatrix. An 8x8 matrix of 16-bit elements fills one row of registers in
 * the order in which it lies in memory: four lanes to each line of 16 bytes. */
#include "emulator/ptx/instructions/decode.h"
#include "emulator/ptx/machine/access.h"

enum { SIDE = 8, LINE_SIZE = 16, MOST_MATRICES = 4 };
enum { TRANSPOSES = 1, STORES = 2 };

typedef uint16_t line __attribute__((vector_size(LINE_SIZE)));

/* Interleaving the two halves of the matrix three times transposes it. */
PTX_INLINE void transpose(line lines[SIDE]) {
  for (int round = 0; round < 3; round++) {
    line mixed[SIDE];
    for (int i = 0; i < SIDE / 2; i++) {
      line a = lines[i], b = lines[i + SIDE / 2];
      mixed[2 * i] = (line){a[0], b[0], a[1], b[1], a[2], b[2], a[3], b[3]};
      mixed[2 * i + 1] = (line){a[4], b[4], a[5], b[5], a[6], b[6], a[7], b[7]};
    }
    for (int i = 0; i < SIDE; i++) lines[i] = mixed[i];
  }
}

PTX_INLINE void move_matrix(uint8_t *memory, const uint32_t *offsets, uint8_t *row,
                            uint32_t option) {
  line lines[SIDE];
  for (int i = 0; i < SIDE; i++)
    memcpy(&lines[i], option & STORES ? row + i * LINE_SIZE : memory + offsets[i], LINE_SIZE);
  if (option & TRANSPOSES) transpose(lines);
  for (int i = 0; i < SIDE; i++)
    memcpy(option & STORES ? memory + offsets[i] : row + i * LINE_SIZE, &lines[i], LINE_SIZE);
}

/* Lane 8m + i gives the address of line i of matrix m. */
PTX_INLINE void move_matrices(ptx_warp *warp, const ptx_instruction *instruction, ptx_mask lanes,
                              uint32_t direction) {
  ptx_access access;
  ptx_access_start(&access, lanes >> (PTX_LANES - SIDE * instruction->list_count), LINE_SIZE,
                   direction);
  do {
    ptx_locate[warp->block->host_version](warp, instruction, &access);
    if (access.space != PTX_SHARED)
      ptx_fault(warp, instruction, access.lanes, PTX_ILLEGAL_ADDRESS,
                "the matrix is not in shared memory");
  } while (access.remaining);
  for (size_t i = 0; i < instruction->list_count; i++)
    move_matrix(warp->block->shared, access.offsets + SIDE * i,
                (uint8_t *)ptx_row(warp, instruction->list[i]),
                direction | (instruction->option & TRANSPOSES));
}

PTX_VERSIONED_EFFECT(load_matrices, move_matrices(warp, instruction, lanes, 0));
PTX_VERSIONED_EFFECT(store_matrices, move_matrices(warp, instruction, lanes, STORES));

static void transpose_row(ptx_warp *warp, const ptx_instruction *instruction, ptx_mask lanes) {
  (void)lanes;
  line lines[SIDE];
  memcpy(lines, ptx_row(warp, instruction->a), sizeof lines);
  transpose(lines);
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
  access.option = transposes * TRANSPOSES;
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
