/* Copies and memsets on streams. When each one returns follows "API synchronization behavior" in
 * the Driver API reference: as early as a caller has to expect. */
#include "emulator/call.h"
#include "emulator/context.h"
#include "emulator/stream.h"
#include "emulator/transfer.h"

typedef enum copy_mode { COPY_ASYNCHRONOUS, COPY_BLOCKING } copy_mode;

static CUresult submit_copy(stream *target, operation *copy, copy_mode mode) {
  const place_kind to = copy->copy.to.kind, from = copy->copy.from.kind;
  if (target->capture) return stream_submit(target, copy, (submission){0});

  if (from == PLACE_PAGEABLE && to == PLACE_DEVICE && copy->copy.size <= QUEUE_HELD_LIMIT) {
    /* Even the blocking call returns once the source is staged, before the data has arrived. */
    if (mode == COPY_BLOCKING) TRY(stream_wait(target));
    TRY(operation_set_payload(copy, (const void *)copy->copy.from.address, copy->copy.size));
    return stream_submit(target, copy, (submission){0});
  }
  const bool waits = operation_needs_host(copy) ||
                     (mode == COPY_BLOCKING && (to != PLACE_DEVICE || from != PLACE_DEVICE));
  TRY(stream_submit(target, copy, (submission){0}));
  return waits ? stream_wait(target) : CUDA_SUCCESS;
}

static CUresult copy_on_stream(CUmemorytype to_type, uint64_t to, CUmemorytype from_type,
                               uint64_t from, size_t size, CUstream handle, copy_mode mode) {
  stream *target = NULL;
  TRY(stream_find(handle, &target));
  if (!size) return CUDA_SUCCESS;
  operation copy;
  TRY(transfer_prepare_copy(to_type, to, from_type, from, size, &copy));
  return submit_copy(target, &copy, mode);
}

static CUresult fill_on_stream(CUdeviceptr to, unsigned value, unsigned element_size, size_t count,
                               CUstream handle) {
  stream *target = NULL;
  TRY(stream_find(handle, &target));
  if (!count) return CUDA_SUCCESS;
  operation fill;
  TRY(transfer_prepare_fill(context_current(), to, value, element_size, count, &fill));
  return stream_submit(target, &fill, (submission){0});
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream handle) {
  BEGIN_CALL(CALL_NEEDS_CONTEXT);
  return copy_on_stream(CU_MEMORYTYPE_UNIFIED, to, CU_MEMORYTYPE_UNIFIED, from, size, handle,
                        COPY_ASYNCHRONOUS);
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size, CUstream handle) {
  BEGIN_CALL(CALL_NEEDS_CONTEXT);
  return copy_on_stream(CU_MEMORYTYPE_DEVICE, to, CU_MEMORYTYPE_HOST, (uintptr_t)from, size, handle,
                        COPY_ASYNCHRONOUS);
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, CUstream handle) {
  BEGIN_CALL(CALL_NEEDS_CONTEXT);
  return copy_on_stream(CU_MEMORYTYPE_HOST, (uintptr_t)to, CU_MEMORYTYPE_DEVICE, from, size, handle,
                        COPY_ASYNCHRONOUS);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream handle) {
  BEGIN_CALL(CALL_NEEDS_CONTEXT);
  return copy_on_stream(CU_MEMORYTYPE_DEVICE, to, CU_MEMORYTYPE_DEVICE, from, size, handle,
                        COPY_ASYNCHRONOUS);
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size) {
  BEGIN_CALL(CALL_NEEDS_CONTEXT | CALL_UNSAFE_IN_CAPTURE);
  return copy_on_stream(CU_MEMORYTYPE_DEVICE, to, CU_MEMORYTYPE_HOST, (uintptr_t)from, size, NULL,
                        COPY_BLOCKING);
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size) {
  BEGIN_CALL(CALL_NEEDS_CONTEXT | CALL_UNSAFE_IN_CAPTURE);
  return copy_on_stream(CU_MEMORYTYPE_HOST, (uintptr_t)to, CU_MEMORYTYPE_DEVICE, from, size, NULL,
                        COPY_BLOCKING);
}

CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t size) {
  BEGIN_CALL(CALL_NEEDS_CONTEXT | CALL_UNSAFE_IN_CAPTURE);
  return copy_on_stream(CU_MEMORYTYPE_DEVICE, to, CU_MEMORYTYPE_DEVICE, from, size, NULL,
                        COPY_BLOCKING);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream handle) {
  BEGIN_CALL(CALL_NEEDS_CONTEXT);
  return fill_on_stream(to, value, sizeof value, count, handle);
}

CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count, CUstream handle) {
  BEGIN_CALL(CALL_NEEDS_CONTEXT);
  return fill_on_stream(to, value, sizeof value, count, handle);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream handle) {
  BEGIN_CALL(CALL_NEEDS_CONTEXT);
  return fill_on_stream(to, value, sizeof value, count, handle);
}

CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t count) {
  BEGIN_CALL(CALL_NEEDS_CONTEXT | CALL_UNSAFE_IN_CAPTURE);
  return fill_on_stream(to, value, sizeof value, count, NULL);
}

CUresult cuMemsetD16_v2(CUdeviceptr to, unsigned short value, size_t count) {
  BEGIN_CALL(CALL_NEEDS_CONTEXT | CALL_UNSAFE_IN_CAPTURE);
  return fill_on_stream(to, value, sizeof value, count, NULL);
}

CUresult cuMemsetD32_v2(CUdeviceptr to, unsigned value, size_t count) {
  BEGIN_CALL(CALL_NEEDS_CONTEXT | CALL_UNSAFE_IN_CAPTURE);
  return fill_on_stream(to, value, sizeof value, count, NULL);
}
