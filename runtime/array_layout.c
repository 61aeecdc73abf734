#include "runtime/array_layout.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/bit_packing.h"
#include "base/error.h"
#include "base/transpose.h"

static size_t count_elements(size_t rank, const int64_t *dimensions) {
  size_t count = 1;
  for (size_t i = 0; i < rank; i++) count *= (size_t)dimensions[i];
  return count;
}

/* Dimensions of size 1 may stand anywhere. */
static bool is_c_order(const xlagpu_array_info *info) {
  int64_t faster = INT64_MAX;
  for (size_t i = 0; i < info->rank; i++) {
    int64_t axis = info->minor_to_major[i];
    if (info->dimensions[axis] == 1) continue;
    if (axis > faster) return false;
    faster = axis;
  }
  return true;
}

static size_t device_bytes(const xlagpu_array_info *info, size_t count) {
  if (info->device_bits >= 8) return count * (info->device_bits / 8);
  size_t per_byte = 8 / info->device_bits;
  return (count + per_byte - 1) / per_byte;
}

/* A dynamic array is dense at its actual sizes, which follow the room for its bounds as int32s. */
static size_t sizes_offset(const xlagpu_array_info *info) {
  return device_bytes(info, count_elements(info->rank, info->dimensions));
}

bool xlagpu_array_is_plain(const xlagpu_array_info *info) {
  if (!info->device_size) return true;
  return !info->is_dynamic && info->device_bits >= 8 && info->device_size == info->host_size &&
         is_c_order(info);
}

static const int64_t *actual_dimensions(const xlagpu_array_info *info, const xlagpu_input *input) {
  return info->is_dynamic && input->dimensions ? input->dimensions : info->dimensions;
}

static xlagpu_error *check_dimensions(const xlagpu_array_info *info, const int64_t *dimensions,
                                      xlagpu_status status) {
  for (size_t i = 0; i < info->rank; i++) {
    int64_t size = dimensions[i], bound = info->dimensions[i];
    bool dynamic = info->is_dynamic && info->is_dynamic[i];
    if (dynamic ? size < 0 || size > bound : size != bound) {
      return xlagpu_error_create(status, "dimension %zu is %" PRId64 ", expected %s%" PRId64, i,
                                 size, dynamic ? "0 to " : "", bound);
    }
  }
  return NULL;
}

static xlagpu_error *check_memory(bool is_null, size_t size, size_t needed, bool may_be_larger) {
  if (size < needed || (size > needed && !may_be_larger)) {
    return xlagpu_error_create(XLAGPU_INVALID_ARGUMENT, "has %zu bytes, expected %zu", size,
                               needed);
  }
  if (needed && is_null) return xlagpu_error_create(XLAGPU_INVALID_ARGUMENT, "the pointer is null");
  return NULL;
}

xlagpu_error *xlagpu_array_check_input(const xlagpu_array_info *info, const xlagpu_input *input) {
  size_t needed = info->host_size;
  if (input->dimensions) {
    XLAGPU_RETURN_IF_ERROR(check_dimensions(info, input->dimensions, XLAGPU_INVALID_ARGUMENT));
    needed = count_elements(info->rank, input->dimensions) * xlagpu_type_size(info->type);
  }
  return check_memory(!input->data, input->size, needed, false);
}

xlagpu_error *xlagpu_array_check_output(const xlagpu_array_info *info,
                                        const xlagpu_output *output) {
  if (info->is_dynamic && !output->dimensions) {
    return xlagpu_error_create(XLAGPU_INVALID_ARGUMENT,
                               "its shape is dynamic, so it needs `dimensions` to receive it");
  }
  return check_memory(!output->data, output->size, info->host_size, true);
}

xlagpu_error *xlagpu_array_check_buffer(const xlagpu_array_info *info, xlagpu_buffer buffer) {
  return check_memory(!buffer.address, buffer.size, info->device_size, true);
}

/* Converts the elements, leaving a dynamic array's sizes to the caller. */
static xlagpu_error *convert(const xlagpu_array_info *info, const int64_t *dimensions, void *to,
                             const void *from, bool to_device) {
  size_t count = count_elements(info->rank, dimensions), size = xlagpu_type_size(info->type);
  if (!count || to == from) return NULL;
  bool packed = info->device_bits < 8, reordered = !is_c_order(info);
  void *between = packed && reordered ? malloc(count) : NULL;
  if (packed && reordered && !between) return xlagpu_error_out_of_memory();
  if (packed && !to_device) {
    xlagpu_bits_unpack(between ? between : to, from, count, info->device_bits);
    from = between;
  }
  if (reordered) {
    xlagpu_transpose(between && to_device ? between : to, from, size, info->rank, dimensions,
                     info->minor_to_major, to_device);
  }
  if (packed && to_device) xlagpu_bits_pack(to, between ? between : from, count, info->device_bits);
  if (!packed && !reordered) memcpy(to, from, count * size);
  free(between);
  return NULL;
}

xlagpu_error *xlagpu_array_to_device_layout(const xlagpu_array_info *info,
                                            const xlagpu_input *input, void *image) {
  const int64_t *dimensions = actual_dimensions(info, input);
  size_t used = device_bytes(info, count_elements(info->rank, dimensions));
  /* Padding is zeroed so that no result can depend on an earlier run. */
  if (used < info->device_size) memset((char *)image + used, 0, info->device_size - used);
  for (size_t i = 0; info->is_dynamic && i < info->rank; i++) {
    int32_t size = (int32_t)dimensions[i];
    memcpy((char *)image + sizes_offset(info) + i * sizeof size, &size, sizeof size);
  }
  return convert(info, dimensions, image, input->data, true);
}

xlagpu_error *xlagpu_array_from_device_layout(const xlagpu_array_info *info, const void *image,
                                              const xlagpu_output *output) {
  for (size_t i = 0; output->dimensions && i < info->rank; i++) {
    output->dimensions[i] = info->dimensions[i];
    if (!info->is_dynamic || !info->is_dynamic[i]) continue;
    int32_t size;
    memcpy(&size, (const char *)image + sizes_offset(info) + i * sizeof size, sizeof size);
    output->dimensions[i] = size;
  }
  if (!info->is_dynamic || !output->dimensions)
    return convert(info, info->dimensions, output->data, image, false);
  XLAGPU_RETURN_IF_ERROR(check_dimensions(info, output->dimensions, XLAGPU_INTERNAL));
  return convert(info, output->dimensions, output->data, image, false);
}

xlagpu_error *xlagpu_array_wrap_error(xlagpu_error *error, const char *role, size_t index,
                                      const xlagpu_array_info *info) {
  if (!*info->name) return xlagpu_error_wrap(error, "%s %zu", role, index);
  return xlagpu_error_wrap(error, "%s %zu \"%s\"", role, index, info->name);
}
