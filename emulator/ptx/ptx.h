/* The PTX machine: parses modules and runs kernels. It knows nothing of the Driver API. */
#ifndef EMULATOR_PTX_PTX_H
#define EMULATOR_PTX_PTX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum ptx_status {
  PTX_OK,
  PTX_OUT_OF_MEMORY,
  /* From parsing. */
  PTX_INVALID,      /* Bad syntax, or an instruction that is unknown or illegal on the target. */
  PTX_WRONG_TARGET, /* The device cannot run code for the module's .target. */
  /* From running. */
  PTX_ILLEGAL_ADDRESS,
  PTX_MISALIGNED_ADDRESS,
  PTX_UNINITIALISED_READ,
  PTX_ILLEGAL_INSTRUCTION, /* Misuse at run time: a deadlocked barrier, a divergent mma. */
  PTX_TRAP,
  PTX_ASSERT,
} ptx_status;

/* What went wrong, with the PTX line. */
typedef struct ptx_report {
  char text[512];
} ptx_report;

typedef struct ptx_module ptx_module;

/* `capability` is the device's: ten times the major version plus the minor one. */
ptx_status ptx_module_parse(const char *text, int capability, ptx_module **out_module,
                            ptx_report *out_report);
void ptx_module_destroy(ptx_module *module);

/* A .global or .const variable. The caller gives each one device memory. */
typedef struct ptx_variable {
  const char *name;
  size_t size, alignment;
} ptx_variable;

const ptx_variable *ptx_module_variables(const ptx_module *module, size_t *out_count);

/* One allocation of device memory. Device addresses lie in [1 << 44, 1 << 47). */
typedef struct ptx_region {
  uint64_t address;
  size_t size;
  uint8_t *bytes;
  uint8_t *written; /* A flag for each byte, or NULL if reads of unwritten memory may pass. */
} ptx_region;

/* Binds variable i to regions[i], which is zeroed, and stores its initial value there.
 * Call it once, before any launch. */
void ptx_module_link(ptx_module *module, const ptx_region *regions);

typedef struct ptx_parameter {
  size_t offset, size;
} ptx_parameter;

/* Lives as long as its module. Shapes that the kernel does not declare are all 0. */
typedef struct ptx_kernel {
  const char *name;
  size_t parameter_count, parameter_size;
  const ptx_parameter *parameters;
  size_t static_shared_size;
  uint32_t required_block[3], maximum_block[3], required_cluster[3];
  bool needs_cluster;    /* .explicitcluster */
  bool waits_for_grids;  /* It holds a griddepcontrol.wait. */
  bool sets_conditional; /* It may call cudaGraphSetConditional. */
  const struct ptx_function *function;
} ptx_kernel;

/* NULL if the module has no such entry. */
const ptx_kernel *ptx_module_find_kernel(const ptx_module *module, const char *name);

/* What a kernel can reach. Both functions may be called from many threads at once. */
typedef struct ptx_device {
  void *user;
  /* Finds the allocation that holds `address`. */
  bool (*find_region)(void *user, uint64_t address, ptx_region *out_region);
  /* cudaGraphSetConditional. False if this launch may not use the handle. */
  bool (*set_conditional)(void *user, uint64_t handle, uint32_t value);
} ptx_device;

/* The caller has checked the shape against the kernel and the device. */
typedef struct ptx_launch {
  uint32_t grid[3], block[3], cluster[3]; /* Each at least 1. */
  size_t dynamic_shared_size;
  const void *parameters; /* ptx_kernel.parameter_size bytes. */
} ptx_launch;

/* Runs the whole grid, on all cores where that pays. One launch at a time in a process. */
ptx_status ptx_kernel_run(const ptx_kernel *kernel, const ptx_launch *launch,
                          const ptx_device *device, ptx_report *out_report);

#endif
