#include "emulator/transfer.h"

#include <inttypes.h>
#include <string.h>

#include "emulator/context.h"
#include "emulator/memory.h"

static CUresult locate(const char *role, CUmemorytype type, uint64_t address, size_t size,
                       place *out_place) {
  const bool is_device = memory_is_device_address(address);
  REQUIRE(type != CU_MEMORYTYPE_DEVICE || is_device, "the %s %#" PRIx64 " is no device address",
          role, address);
  REQUIRE(type != CU_MEMORYTYPE_HOST || !is_device, "the %s %#" PRIx64 " is no host address", role,
          address);
  REQUIRE(address, "the %s is NULL", role);
  const allocation *found = memory_find(address, is_device ? 1 : size);
  if (!found) {
    REQUIRE(!is_device, "the %s %#" PRIx64 " is in no allocation", role, address);
    *out_place = (place){.kind = PLACE_PAGEABLE, .address = address};
    return CUDA_SUCCESS;
  }
  const ptx_region *region = &found->region;
  REQUIRE(address >= region->address && size <= region->size - (address - region->address),
          "the %s, %zu bytes at %#" PRIx64 ", leaves its allocation of %zu bytes at %#" PRIx64,
          role, size, address, region->size, region->address);
  *out_place = (place){is_device ? PLACE_DEVICE : PLACE_PINNED, address,
                       found->object.context->object.handle, found->object.handle};
  return CUDA_SUCCESS;
}

CUresult transfer_prepare_copy(CUmemorytype to_type, uint64_t to, CUmemorytype from_type,
                               uint64_t from, size_t size, operation *out_operation) {
  REQUIRE(size, "a copy in a graph cannot be empty");
  *out_operation = (operation){.kind = OPERATION_COPY, .copy.size = size};
  TRY(locate("destination", to_type, to, size, &out_operation->copy.to));
  TRY(locate("source", from_type, from, size, &out_operation->copy.from));
  REQUIRE((to > from ? to - from : from - to) >= size,
          "the source %#" PRIx64 " and destination %#" PRIx64 " of a %zu-byte copy overlap", from,
          to, size);
  return CUDA_SUCCESS;
}

CUresult transfer_prepare_fill(const context *owner, uint64_t to, unsigned value,
                               unsigned element_size, size_t count, operation *out_operation) {
  REQUIRE(element_size == 1 || element_size == 2 || element_size == 4,
          "a memset's elements take 1, 2 or 4 bytes, not %u", element_size);
  REQUIRE(count, "a memset in a graph cannot be empty");
  REQUIRE(count <= SIZE_MAX / element_size, "a memset of %zu elements is too large", count);
  REQUIRE(to % element_size == 0, "%#" PRIx64 " is not aligned for a memset of %u-byte elements",
          to, element_size);
  REQUIRE((uint64_t)value >> 8 * element_size == 0, "%#x does not fit in a %u-byte element", value,
          element_size);
  *out_operation = (operation){
      .kind = OPERATION_FILL,
      .fill = {.size = count * element_size, .value = value, .element_size = element_size}};
  place *destination = &out_operation->fill.to;
  TRY(locate("destination", CU_MEMORYTYPE_DEVICE, to, count * element_size, destination));
  REQUIRE(destination->context == owner->object.handle,
          "the memset's destination belongs to another context");
  return CUDA_SUCCESS;
}

static CUresult check_one_row(size_t height, size_t depth) {
  REQUIRE(height && depth, "a copy or memset in a graph cannot have a height or depth of 0");
  if (height == 1 && depth == 1) return CUDA_SUCCESS;
  return REFUSE(CUDA_ERROR_NOT_SUPPORTED, "the emulator copies and sets only one row at a time");
}

static CUresult check_row_layout(CUmemorytype type, size_t x, size_t width, size_t pitch) {
  REQUIRE(
      type == CU_MEMORYTYPE_HOST || type == CU_MEMORYTYPE_DEVICE || type == CU_MEMORYTYPE_UNIFIED,
      "memory type %d is not host, device or unified", (int)type);
  REQUIRE(!pitch || pitch >= x + width, "a pitch of %zu is less than a row's %zu bytes", pitch,
          x + width);
  return CUDA_SUCCESS;
}

CUresult transfer_prepare_copy_node(const CUDA_MEMCPY_NODE_PARAMS *request,
                                    operation *out_operation, context **out_context) {
  const CUDA_MEMCPY3D *copy = &request->copyParams;
  TRY(context_find(request->copyCtx, out_context));
  REQUIRE(!request->flags && !request->reserved && !copy->reserved0 && !copy->reserved1 &&
              !copy->srcLOD && !copy->dstLOD,
          "a copy's flags, reserved fields and levels of detail must be 0");
  TRY(check_one_row(copy->Height, copy->Depth));
  if (copy->srcY || copy->srcZ || copy->dstY || copy->dstZ) {
    return REFUSE(CUDA_ERROR_NOT_SUPPORTED, "the emulator copies only from and to the first row");
  }
  TRY(check_row_layout(copy->srcMemoryType, copy->srcXInBytes, copy->WidthInBytes, copy->srcPitch));
  TRY(check_row_layout(copy->dstMemoryType, copy->dstXInBytes, copy->WidthInBytes, copy->dstPitch));
  const uint64_t to =
      copy->dstMemoryType == CU_MEMORYTYPE_HOST ? (uintptr_t)copy->dstHost : copy->dstDevice;
  const uint64_t from =
      copy->srcMemoryType == CU_MEMORYTYPE_HOST ? (uintptr_t)copy->srcHost : copy->srcDevice;
  return transfer_prepare_copy(copy->dstMemoryType, to + copy->dstXInBytes, copy->srcMemoryType,
                               from + copy->srcXInBytes, copy->WidthInBytes, out_operation);
}

CUresult transfer_prepare_fill_node(const CUDA_MEMSET_NODE_PARAMS_v2 *request,
                                    operation *out_operation, context **out_context) {
  TRY(context_find(request->ctx, out_context));
  TRY(check_one_row(request->height, 1));
  return transfer_prepare_fill(*out_context, request->dst, request->value, request->elementSize,
                               request->width, out_operation);
}

/* The host's view of a place, from its first byte on. */
typedef struct view {
  uint8_t *bytes, *written;
} view;

static bool open_view(const place *where, context *owner, view *out_view) {
  if (where->kind == PLACE_PAGEABLE) {
    *out_view = (view){.bytes = (uint8_t *)where->address};
    return true;
  }
  const allocation *found = object_find(where->allocation, OBJECT_ALLOCATION);
  if (!found) {
    context_set_fault(owner, CUDA_ERROR_ILLEGAL_ADDRESS,
                      "the memory at %#" PRIx64 " was freed before a copy or memset of it ran",
                      where->address);
    return false;
  }
  const ptx_region *region = &found->region;
  const size_t offset = where->address - region->address;
  *out_view = (view){region->bytes + offset, region->written ? region->written + offset : NULL};
  return true;
}

void transfer_run_copy(const operation *self, context *owner) {
  view to, from = {.bytes = self->payload};
  if (!open_view(&self->copy.to, owner, &to)) return;
  if (!from.bytes && !open_view(&self->copy.from, owner, &from)) return;
  memcpy(to.bytes, from.bytes, self->copy.size);
  if (to.written && from.written) memcpy(to.written, from.written, self->copy.size);
  if (to.written && !from.written) memset(to.written, 1, self->copy.size);
}

void transfer_run_fill(const operation *self, context *owner) {
  view to;
  if (!open_view(&self->fill.to, owner, &to)) return;
  const size_t size = self->fill.size;
  memcpy(to.bytes, &self->fill.value, self->fill.element_size);
  for (size_t done = self->fill.element_size; done < size; done *= 2) {
    memcpy(to.bytes + done, to.bytes, done < size - done ? done : size - done);
  }
  if (to.written) memset(to.written, 1, size);
}
