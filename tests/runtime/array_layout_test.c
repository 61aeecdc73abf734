#include "runtime/array_layout.h"

#include <string.h>

#include "tests/runtime/support.h"

enum { RANK_LIMIT = 4, IMAGE_LIMIT = 1 << 20 };

typedef struct shape {
  xlagpu_array_info info;
  int64_t bounds[RANK_LIMIT], actual[RANK_LIMIT], order[RANK_LIMIT];
  bool is_dynamic[RANK_LIMIT];
  size_t count, bound_bytes;
} shape;

static void draw_shape(uint64_t *random, shape *out) {
  static const xlagpu_type types[] = {XLAGPU_U1,  XLAGPU_S2,  XLAGPU_S4,  XLAGPU_U8,
                                      XLAGPU_F16, XLAGPU_F32, XLAGPU_F64, XLAGPU_C128};
  xlagpu_type type = types[random_below(random, COUNT(types))];
  size_t rank = random_below(random, RANK_LIMIT + 1), bound_count = 1;
  bool dynamic = rank && !random_below(random, 3);
  *out = (shape){.count = 1};
  for (size_t i = 0; i < rank; i++) {
    out->bounds[i] = out->actual[i] = 1 + random_below(random, i < 2 ? 37 : 4);
    out->is_dynamic[i] = dynamic && random_below(random, 2);
    if (out->is_dynamic[i]) out->actual[i] = random_below(random, out->bounds[i] + 1);
    size_t place = random_below(random, i + 1);
    out->order[i] = out->order[place];
    out->order[place] = (int64_t)i;
    out->count *= out->actual[i];
    bound_count *= out->bounds[i];
  }
  out->bound_bytes = (bound_count * xlagpu_type_bits(type) + 7) / 8;
  out->info = (xlagpu_array_info){.type = type,
                                  .rank = rank,
                                  .dimensions = out->bounds,
                                  .is_dynamic = dynamic ? out->is_dynamic : NULL,
                                  .host_size = bound_count * xlagpu_type_size(type),
                                  .minor_to_major = out->order,
                                  .device_bits = xlagpu_type_bits(type),
                                  .device_size = out->bound_bytes + (dynamic ? 4 * rank : 0)};
}

/* The definition, an element at a time. */
static void lay_out_slowly(const shape *of, const uint8_t *host, uint8_t *image) {
  size_t rank = of->info.rank, bits = of->info.device_bits;
  memset(image, 0, of->info.device_size);
  for (size_t element = 0; element < of->count; element++) {
    size_t index[RANK_LIMIT] = {0}, place = 0;
    for (size_t i = rank, rest = element; i--; rest /= of->actual[i])
      index[i] = rest % of->actual[i];
    for (size_t i = rank; i--;) place = place * of->actual[of->order[i]] + index[of->order[i]];
    if (bits < 8) {
      image[place * bits / 8] |= host[element] << place * bits % 8;
    } else {
      memcpy(image + place * bits / 8, host + element * bits / 8, bits / 8);
    }
  }
  for (size_t i = 0; of->info.is_dynamic && i < rank; i++) {
    image[of->bound_bytes + 4 * i] = (uint8_t)of->actual[i];
  }
}

Test(array_layout, random_arrays_convert_both_ways) {
  static uint8_t host[IMAGE_LIMIT], image[IMAGE_LIMIT], expected[IMAGE_LIMIT], back[IMAGE_LIMIT];
  uint64_t random = 0x9e3779b97f4a7c15;
  for (int round = 0; round < 1000; round++) {
    shape drawn;
    draw_shape(&random, &drawn);
    const xlagpu_array_info *info = &drawn.info;
    xlagpu_input input = {host, drawn.count * xlagpu_type_size(info->type), drawn.actual};
    for (size_t i = 0; i < input.size; i++) {
      host[i] = random_below(&random, info->device_bits < 8 ? 1 << info->device_bits : 256);
    }
    lay_out_slowly(&drawn, host, expected);
    assert_ok(xlagpu_array_check_input(info, &input));
    assert_ok(xlagpu_array_to_device_layout(info, &input, image));
    cr_assert_arr_eq(image, expected, info->device_size, "round %d", round);
    if (xlagpu_array_is_plain(info)) cr_assert_arr_eq(image, host, input.size);

    int64_t dimensions[RANK_LIMIT];
    xlagpu_output output = {back, sizeof back, dimensions};
    assert_ok(xlagpu_array_from_device_layout(info, image, &output));
    cr_assert_arr_eq(back, host, input.size, "round %d", round);
    cr_assert_arr_eq(dimensions, drawn.actual, info->rank * sizeof *dimensions);
  }
}
