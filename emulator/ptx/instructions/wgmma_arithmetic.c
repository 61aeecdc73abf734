/* The products of wgmma. Each warp has 16 rows of A and D, and each eight columns of B and D make a
 * product with the fragments of mma.sync. Operands are read at once; results land at the wait. */
#include <inttypes.h>

#include "emulator/ptx/instructions/fragments.h"
#include "emulator/ptx/instructions/tiles.h"
#include "emulator/ptx/machine/machine.h"

enum { HALVES = 2, BANDS = HALVES * PTX_WARPGROUP_SIZE }; /* A band is eight rows of A and D. */

/* The words of an accumulator's PTX_FLIGHT_ROW, which starts as poison. */
enum { STATE, GROUP };
enum { LANDED, FLYING };

/* A matrix in shared memory, as its descriptor gives it. */
typedef struct matrix {
  uint32_t start, leading_offset, stride_offset;
  uint32_t width;       /* Of the swizzle, in bytes: one line if there is none. */
  uint32_t base_offset; /* Which 128 bytes the swizzle's pattern starts at. */
  bool is_transposed;   /* Its lines run along M or N, not along K. */
} matrix;

static uint32_t address_field(uint64_t descriptor, unsigned position) {
  return (descriptor >> position & 0x3FFF) * PTX_TILE_LINE_SIZE;
}

PTX_INLINE matrix describe(const ptx_warp *warps, const ptx_instruction *instruction, ptx_slot slot,
                           bool is_transposed) {
  static const uint32_t widths[] = {PTX_TILE_LINE_SIZE, 128, 64, 32};
  uint64_t descriptor = ptx_get_u64(ptx_row(warps, slot), 0);
  for (int i = 0; i < PTX_WARPGROUP_SIZE; i++) {
    const uint32_t *row = ptx_row(&warps[i], slot);
    ptx_mask alike = ptx_lanes_with(row, descriptor, PTX_ALL_LANES);
    alike = ptx_lanes_with(row + PTX_LANES, descriptor >> 32, alike);
    if (~alike)
      ptx_fault(&warps[i], instruction, ~alike, PTX_ILLEGAL_INSTRUCTION,
                "the threads of the warpgroup disagree on a matrix descriptor");
  }
  return (matrix){address_field(descriptor, 0),  address_field(descriptor, 16),
                  address_field(descriptor, 32), widths[descriptor >> 62],
                  descriptor >> 49 & 7,          is_transposed};
}

/* Where the first line of a tile lies before the swizzle. `index` counts tiles along M or N. */
PTX_INLINE uint32_t tile_address(const matrix *from, uint32_t index, uint32_t step) {
  uint32_t across = from->width / PTX_TILE_LINE_SIZE;
  if (across == 1) return from->start + index * from->stride_offset + step * from->leading_offset;
  if (!from->is_transposed)
    return from->start + index * from->stride_offset + step * PTX_TILE_LINE_SIZE;
  return from->start + index % across * PTX_TILE_LINE_SIZE + index / across * from->leading_offset +
         step * from->stride_offset;
}

/* Eight rows of A or columns of B. Returns the number of elements. */
PTX_INLINE size_t load_fragment(const ptx_warp *warp, const ptx_instruction *instruction,
                                const matrix *from, uint32_t index, bool is_b,
                                ptx_fragment *loaded) {
  size_t count = 0;
  for (uint32_t step = 0; step < PTX_WGMMA_STEPS; step++) {
    uint32_t offsets[PTX_TILE_SIDE], address = tile_address(from, index, step);
    for (int i = 0; i < PTX_TILE_SIDE; i++, address += from->width) {
      uint32_t swizzle =
          (address / 128 - from->base_offset) * PTX_TILE_LINE_SIZE & (from->width - 1);
      offsets[i] = (address ^ swizzle) - PTX_WINDOW_START;
      if ((uint64_t)offsets[i] + PTX_TILE_LINE_SIZE > warp->block->shared_size)
        ptx_fault(warp, instruction, PTX_ALL_LANES, PTX_ILLEGAL_ADDRESS,
                  "out-of-bounds read of matrix %c at shared address 0x%" PRIx32, "AB"[is_b],
                  address ^ swizzle);
    }
    _Alignas(32) uint32_t row[PTX_LANES];
    ptx_move_tile(warp->block->shared, offsets, (uint8_t *)row,
                  from->is_transposed * PTX_TILE_TRANSPOSES);
    count = ptx_widen_step(row, ptx_mma_form_of(instruction), is_b, loaded, count);
  }
  return count;
}

PTX_INLINE void load_a(const ptx_warp *warps, const ptx_instruction *instruction,
                       ptx_fragment bands[BANDS]) {
  ptx_mma_form form = ptx_mma_form_of(instruction);
  const ptx_slot *registers = instruction->list + instruction->list_result_count;
  bool is_shared = instruction->list_count == instruction->list_result_count;
  matrix a = describe(warps, instruction, instruction->a, form.flags & PTX_MMA_A_BY_COLUMNS);
  for (uint32_t band = 0; band < BANDS; band++) {
    const ptx_warp *warp = &warps[band / HALVES];
    size_t count = is_shared ? load_fragment(warp, instruction, &a, band, false, &bands[band]) : 0;
    for (size_t step = 0; !is_shared && step < PTX_WGMMA_STEPS; step++)
      count = ptx_widen_step(ptx_row(warp, registers[step * HALVES + band % HALVES]), form, false,
                             &bands[band], count);
    for (size_t i = 0; instruction->offset && i < count; i++) {
      PTX_EACH_LANE(lane) bands[band].values[i][lane] *= -1;
    }
  }
}

/* The row where an accumulator's sum grows. Until that lands, the register itself holds poison. */
PTX_INLINE uint32_t *take_off(const ptx_warp *warp, ptx_slot slot) {
  uint32_t *row = ptx_row(warp, slot);
  if (!warp->block->kernel->function->accumulator_count) return row;
  uint32_t *flying = row + PTX_FLYING_ROW * PTX_LANES, *flight = row + PTX_FLIGHT_ROW * PTX_LANES;
  if (flight[STATE] != FLYING) {
    memcpy(flying, row, PTX_ROW_SIZE);
    PTX_EACH_LANE(lane) row[lane] = PTX_POISON;
  }
  flight[STATE] = FLYING;
  flight[GROUP] = warp->product_groups;
  return flying;
}

void ptx_land_products(ptx_warp *warp, uint32_t kept) {
  const ptx_function *function = warp->block->kernel->function;
  uint32_t *row = ptx_row(warp, ptx_word(PTX_SLOT_REGISTER, function->accumulator_row));
  for (uint32_t i = 0; i < function->accumulator_count;
       i++, row += PTX_ACCUMULATOR_ROWS * PTX_LANES) {
    uint32_t *flight = row + PTX_FLIGHT_ROW * PTX_LANES;
    if (flight[STATE] != FLYING || warp->product_groups - flight[GROUP] <= kept) continue;
    memcpy(row, row + PTX_FLYING_ROW * PTX_LANES, PTX_ROW_SIZE);
    flight[STATE] = LANDED;
  }
}

PTX_INLINE uint32_t add_half(float sum, uint32_t code) {
  uint32_t total = ptx_float_bits(sum + ptx_float(ptx_widen(ptx_formats[PTX_F16], code)));
  return ptx_narrow(ptx_formats[PTX_F16], total, PTX_TO_NEAREST, false, 0);
}

/* `pair` counts the pairs of neighbouring columns that a lane has. */
PTX_INLINE void accumulate(const ptx_warp *warp, const ptx_instruction *instruction, size_t pair,
                           float products[2][PTX_LANES]) {
  ptx_mma_form form = ptx_mma_form_of(instruction);
  ptx_mask keeps = *ptx_row(warp, instruction->c);
  size_t count = form.flags & PTX_MMA_HALF_D ? 1 : 2;
  for (size_t i = 0; i < count; i++) {
    uint32_t *sums = take_off(warp, instruction->list[pair * count + i]);
    if (~keeps) ptx_blend(sums, ptx_row(warp, 0), ~keeps);
    if (form.flags & PTX_MMA_HALF_D) {
      PTX_EACH_LANE(lane)
      sums[lane] = add_half(products[0][lane], sums[lane]) |
                   add_half(products[1][lane], sums[lane] >> 16) << 16;
    } else if (ptx_is_in(form.a_type, PTX_BYTE_TYPES | PTX_SET(B1))) {
      PTX_EACH_LANE(lane) sums[lane] = ptx_add_integer_sum(products[i][lane], sums[lane], form);
    } else {
      PTX_EACH_LANE(lane) ptx_put_f32(sums, lane, products[i][lane] + ptx_float(sums[lane]));
    }
  }
}

PTX_INLINE void multiply(ptx_warp *warps, const ptx_instruction *instruction) {
  unsigned flags = ptx_mma_form_of(instruction).flags;
  ptx_fragment bands[BANDS], columns;
  load_a(warps, instruction, bands);
  matrix b = describe(warps, instruction, instruction->b, flags & PTX_MMA_B_BY_ROWS);
  uint32_t tile_count = instruction->list_result_count / (flags & PTX_MMA_HALF_D ? 2 : 4);
  for (uint32_t tile = 0; tile < tile_count; tile++) {
    size_t count = load_fragment(warps, instruction, &b, tile, true, &columns);
    for (uint32_t band = 0; band < BANDS; band++) {
      _Alignas(32) float products[2][PTX_LANES];
      ptx_multiply_rows(&bands[band], &columns, count, products);
      accumulate(&warps[band / HALVES], instruction, tile * HALVES + band % HALVES, products);
    }
  }
}

PTX_VERSIONED(multiply, (ptx_warp * warps, const ptx_instruction *instruction),
              multiply(warps, instruction))
void (*const ptx_multiply_in_warpgroup[2])(ptx_warp *,
                                           const ptx_instruction *) = PTX_VERSIONS(multiply);
