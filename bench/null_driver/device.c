/* The device, its one context, and the look-up of functions by name. */
#include <dlfcn.h>
#include <stdio.h>

#include "bench/null_driver/null_driver.h"

#define CONTEXT ((CUcontext)16)
#define MEMORY_SIZE ((size_t)79 << 30)

atomic_ulong null_driver_calls[NULL_DRIVER_KIND_COUNT];

static _Thread_local CUcontext current_context __attribute__((tls_model("initial-exec")));

void *null_driver_new_handle(void) {
  static atomic_uintptr_t next = 256;
  return (void *)atomic_fetch_add_explicit(&next, 16, memory_order_relaxed);
}

NULL_DRIVER_ANSWERS(cuDriverGetVersion, int, 13000)
NULL_DRIVER_ANSWERS(cuDeviceGetCount, int, 1)
NULL_DRIVER_ANSWERS(cuDeviceGet, CUdevice, 0)
NULL_DRIVER_ANSWERS(cuDeviceTotalMem_v2, size_t, MEMORY_SIZE)
NULL_DRIVER_ANSWERS(cuDevicePrimaryCtxRetain, CUcontext, CONTEXT)
NULL_DRIVER_ANSWERS(cuCtxGetCurrent, CUcontext, current_context)
NULL_DRIVER_ANSWERS(cuCtxGetDevice, CUdevice, 0)
NULL_DRIVER_DOES_NOTHING(OTHER, cuDevicePrimaryCtxSetFlags_v2)
NULL_DRIVER_DOES_NOTHING(OTHER, cuDeviceGraphMemTrim)

static CUresult describe_error(const char **out_text) {
  *out_text = "not offered by the do-nothing driver";
  return null_driver_count(NULL_DRIVER_OTHER);
}

NULL_DRIVER_FUNCTION(cuGetErrorName, CUresult result, const char **out_name) {
  (void)result;
  return describe_error(out_name);
}

NULL_DRIVER_FUNCTION(cuGetErrorString, CUresult result, const char **out_text) {
  (void)result;
  return describe_error(out_text);
}

NULL_DRIVER_FUNCTION(cuDeviceGetName, char *out_name, int size) {
  snprintf(out_name, size, "NVIDIA H100 80GB HBM3");
  return null_driver_count(NULL_DRIVER_OTHER);
}

NULL_DRIVER_FUNCTION(cuDeviceGetPCIBusId, char *out_id, int size) {
  snprintf(out_id, size, "0000:fe:00.0");
  return null_driver_count(NULL_DRIVER_OTHER);
}

static int attribute_value(CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return 9;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return 132;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return 2048;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: return 1024;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: return 64;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: return INT32_MAX;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return UINT16_MAX;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return 32;
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR: return 64 << 10;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return 48 << 10;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return 227 << 10;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR: return 228 << 10;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return 50 << 20;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE: return 1980000;
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: return 2619000;
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: return 5120;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH: return 1;
    default: return 0;
  }
}

NULL_DRIVER_FUNCTION(cuDeviceGetAttribute, int *out_value, CUdevice_attribute attribute) {
  enum { VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED = 102 };
  *out_value =
      (int)attribute == VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED ? 1 : attribute_value(attribute);
  return null_driver_count(NULL_DRIVER_OTHER);
}

NULL_DRIVER_FUNCTION(cuMemGetInfo_v2, size_t *out_free, size_t *out_total) {
  *out_free = *out_total = MEMORY_SIZE;
  return null_driver_count(NULL_DRIVER_OTHER);
}

NULL_DRIVER_FUNCTION(cuDevicePrimaryCtxGetState, CUdevice device, unsigned *out_flags,
                     int *out_active) {
  (void)device;
  *out_flags = 0;
  *out_active = 0;
  return null_driver_count(NULL_DRIVER_OTHER);
}

NULL_DRIVER_FUNCTION(cuCtxGetStreamPriorityRange, int *out_least, int *out_greatest) {
  *out_least = *out_greatest = 0;
  return null_driver_count(NULL_DRIVER_OTHER);
}

NULL_DRIVER_FUNCTION(cuCtxSetCurrent, CUcontext context) {
  current_context = context;
  return null_driver_count(NULL_DRIVER_OTHER);
}

NULL_DRIVER_FUNCTION(cuCtxPushCurrent_v2, CUcontext context) { return cuCtxSetCurrent(context); }

NULL_DRIVER_FUNCTION(cuCtxPopCurrent_v2, CUcontext *out_context) {
  if (out_context) *out_context = current_context;
  return null_driver_count(NULL_DRIVER_OTHER);
}

/* Whatever version is asked for, the answer is the newest that we have. */
NULL_DRIVER_FUNCTION(cuGetProcAddress, const char *name, void **out_function) {
  static void *self;
  if (!self) self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  char newer[128];
  snprintf(newer, sizeof newer, "%s_v2", name);
  *out_function = dlsym(self, newer);
  if (!*out_function) *out_function = dlsym(self, name);
  return *out_function ? null_driver_count(NULL_DRIVER_OTHER) : CUDA_ERROR_NOT_FOUND;
}

NULL_DRIVER_FUNCTION(cuGetProcAddress_v2, const char *name, void **out_function, int version,
                     cuuint64_t flags, int *out_is_missing) {
  (void)version, (void)flags;
  CUresult result = cuGetProcAddress(name, out_function);
  if (out_is_missing) *out_is_missing = result != CUDA_SUCCESS;
  return result;
}
