#include "loader/shape.h"

enum { RANK_LIMIT = 64, COUNT_BITS_LIMIT = 52, DENSE_LEVEL = 0 };

static xlagpu_error *read_dimensions(xlagpu_loader *loader, const Xlagpu__Shape *shape,
                                     xlagpu_array_info *info, uint64_t *out_count) {
  size_t rank = info->rank = shape->n_dimensions;
  if (rank > RANK_LIMIT) return XLAGPU_PAST_LIMIT("its rank is past the limit of %d", RANK_LIMIT);
  if (shape->n_is_dynamic_dimension && shape->n_is_dynamic_dimension != rank) {
    return XLAGPU_INVALID("its dynamic dimensions do not match its rank");
  }
  int64_t *dimensions = XLAGPU_ARENA_NEW(loader->kept, int64_t, rank);
  bool *is_dynamic = XLAGPU_ARENA_NEW(loader->kept, bool, rank);
  if (!dimensions || !is_dynamic) return xlagpu_error_out_of_memory();
  info->dimensions = dimensions;
  uint64_t count = 1;
  bool is_empty = false;
  for (size_t i = 0; i < rank; i++) {
    is_dynamic[i] = shape->n_is_dynamic_dimension && shape->is_dynamic_dimension[i];
    if (is_dynamic[i]) info->is_dynamic = is_dynamic;
    if (is_dynamic[i] && shape->dimensions[i] == INT64_MIN) {
      XLAGPU_RETURN_IF_ERROR(xlagpu_refuse(&loader->refusals, "unbounded dynamic dimensions"));
    } else {
      dimensions[i] = shape->dimensions[i];
    }
    is_empty |= !dimensions[i];
    if (dimensions[i] < 0 || (is_dynamic[i] && dimensions[i] > INT32_MAX) ||
        (dimensions[i] && __builtin_mul_overflow(count, dimensions[i], &count)) ||
        count >> COUNT_BITS_LIMIT) {
      return XLAGPU_INVALID("dimension %zu is negative or too large", i);
    }
  }
  *out_count = is_empty ? 0 : count;
  return NULL;
}

static xlagpu_error *read_order(xlagpu_loader *loader, const Xlagpu__Layout *layout,
                                xlagpu_array_info *info) {
  if (layout && layout->n_minor_to_major != info->rank) {
    return XLAGPU_INVALID("its layout does not match its rank");
  }
  int64_t *order = XLAGPU_ARENA_NEW(loader->kept, int64_t, info->rank);
  if (!order) return xlagpu_error_out_of_memory();
  info->minor_to_major = order;
  bool seen[RANK_LIMIT] = {0};
  for (size_t i = 0; i < info->rank; i++) {
    order[i] = layout ? layout->minor_to_major[i] : (int64_t)(info->rank - 1 - i);
    if ((uint64_t)order[i] >= info->rank || seen[order[i]]) {
      return XLAGPU_INVALID("its layout is no order of its dimensions");
    }
    seen[order[i]] = true;
  }
  return NULL;
}

static xlagpu_error *read_storage(xlagpu_loader *loader, const Xlagpu__Layout *layout,
                                  xlagpu_array_info *info) {
  xlagpu_refusals *refusals = &loader->refusals;
  XLAGPU_RETURN_IF_ERROR(xlagpu_check_memory_space(loader, layout->memory_space));
  for (size_t i = 0; i < layout->n_dim_level_types; i++) {
    if (layout->dim_level_types[i] == DENSE_LEVEL) continue;
    XLAGPU_RETURN_IF_ERROR(xlagpu_refuse(refusals, "sparse arrays (Layout.dim_level_types)"));
  }
  if (layout->tail_padding_alignment_in_elements > 1) {
    XLAGPU_RETURN_IF_ERROR(xlagpu_refuse(refusals, "Layout.tail_padding_alignment_in_elements"));
  }
  int64_t bits = layout->element_size_in_bits;
  if (!bits || bits == info->device_bits) return NULL;
  if (bits == xlagpu_type_bits(info->type) && 8 % bits == 0) {
    info->device_bits = bits;
    return NULL;
  }
  return xlagpu_refuse(refusals, "%s packed into %lld bits", xlagpu_type_name(info->type),
                       (long long)bits);
}

xlagpu_error *xlagpu_shape_describe(xlagpu_loader *loader, const Xlagpu__Shape *shape,
                                    xlagpu_array_info *out_info) {
  *out_info = (xlagpu_array_info){.name = "", .type = shape->element_type};
  if (!xlagpu_type_name(out_info->type)) {
    XLAGPU_RETURN_IF_ERROR(
        xlagpu_refuse(&loader->refusals, "element type %d", shape->element_type));
    out_info->type = XLAGPU_U8; /* Whoever inspects it still gets a type that has a name. */
  }
  uint64_t count = 0;
  XLAGPU_RETURN_IF_ERROR(read_dimensions(loader, shape, out_info, &count));
  XLAGPU_RETURN_IF_ERROR(read_order(loader, shape->layout, out_info));
  out_info->device_bits = 8 * xlagpu_type_size(out_info->type);
  if (shape->layout) XLAGPU_RETURN_IF_ERROR(read_storage(loader, shape->layout, out_info));
  out_info->host_size = count * xlagpu_type_size(out_info->type);
  out_info->device_size = (count * out_info->device_bits + 7) / 8;
  /* The actual sizes follow the elements. */
  if (out_info->is_dynamic) out_info->device_size += out_info->rank * sizeof(int32_t);
  return NULL;
}
