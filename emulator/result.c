#include "emulator/result.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "emulator/call.h"

#define NAMED(result) \
  { result, #result }
static const struct {
  CUresult result;
  const char *name;
} names[] = {
    NAMED(CUDA_SUCCESS),
    NAMED(CUDA_ERROR_INVALID_VALUE),
    NAMED(CUDA_ERROR_OUT_OF_MEMORY),
    NAMED(CUDA_ERROR_NOT_INITIALIZED),
    NAMED(CUDA_ERROR_DEINITIALIZED),
    NAMED(CUDA_ERROR_STUB_LIBRARY),
    NAMED(CUDA_ERROR_DEVICE_UNAVAILABLE),
    NAMED(CUDA_ERROR_NO_DEVICE),
    NAMED(CUDA_ERROR_INVALID_DEVICE),
    NAMED(CUDA_ERROR_INVALID_IMAGE),
    NAMED(CUDA_ERROR_INVALID_CONTEXT),
    NAMED(CUDA_ERROR_NO_BINARY_FOR_GPU),
    NAMED(CUDA_ERROR_ECC_UNCORRECTABLE),
    NAMED(CUDA_ERROR_INVALID_PTX),
    NAMED(CUDA_ERROR_JIT_COMPILER_NOT_FOUND),
    NAMED(CUDA_ERROR_UNSUPPORTED_PTX_VERSION),
    NAMED(CUDA_ERROR_INVALID_SOURCE),
    NAMED(CUDA_ERROR_INVALID_HANDLE),
    NAMED(CUDA_ERROR_ILLEGAL_STATE),
    NAMED(CUDA_ERROR_NOT_FOUND),
    NAMED(CUDA_ERROR_NOT_READY),
    NAMED(CUDA_ERROR_ILLEGAL_ADDRESS),
    NAMED(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES),
    NAMED(CUDA_ERROR_LAUNCH_TIMEOUT),
    NAMED(CUDA_ERROR_CONTEXT_IS_DESTROYED),
    NAMED(CUDA_ERROR_ASSERT),
    NAMED(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED),
    NAMED(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED),
    NAMED(CUDA_ERROR_ILLEGAL_INSTRUCTION),
    NAMED(CUDA_ERROR_MISALIGNED_ADDRESS),
    NAMED(CUDA_ERROR_LAUNCH_FAILED),
    NAMED(CUDA_ERROR_NOT_PERMITTED),
    NAMED(CUDA_ERROR_NOT_SUPPORTED),
    NAMED(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH),
    NAMED(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED),
    NAMED(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED),
    NAMED(CUDA_ERROR_STREAM_CAPTURE_MERGE),
    NAMED(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED),
    NAMED(CUDA_ERROR_STREAM_CAPTURE_UNJOINED),
    NAMED(CUDA_ERROR_STREAM_CAPTURE_ISOLATION),
    NAMED(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT),
    NAMED(CUDA_ERROR_CAPTURED_EVENT),
    NAMED(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD),
    NAMED(CUDA_ERROR_INVALID_CLUSTER_SIZE),
    NAMED(CUDA_ERROR_UNKNOWN),
};
enum { NAME_COUNT = sizeof names / sizeof *names };

static _Thread_local struct {
  CUresult result;
  char text[RESULT_TEXT_SIZE];
} last_failure;

void result_explain(CUresult result, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(last_failure.text, sizeof last_failure.text, format, arguments);
  va_end(arguments);
  last_failure.result = result;
}

bool result_from_name(const char *name, CUresult *out_result) {
  for (size_t i = 0; i < NAME_COUNT; i++) {
    if (strcmp(names[i].name, name) != 0) continue;
    *out_result = names[i].result;
    return true;
  }
  return false;
}

static const char *name_of(CUresult result) {
  for (size_t i = 0; i < NAME_COUNT; i++) {
    if (names[i].result == result) return names[i].name;
  }
  return NULL;
}

/* Leaves no explanation of its own, which would overwrite the one that the caller is after. */
static CUresult give_text(const char *text, const char **out_text) {
  if (out_text) *out_text = text;
  return out_text && text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult result, const char **out_name) {
  BEGIN_CALL(CALL_INFALLIBLE);
  return give_text(name_of(result), out_name);
}

CUresult cuGetErrorString(CUresult result, const char **out_text) {
  BEGIN_CALL(CALL_INFALLIBLE);
  const bool is_explained = result && result == last_failure.result;
  return give_text(is_explained ? last_failure.text : name_of(result), out_text);
}
