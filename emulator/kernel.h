/* Kernel launches: their rules, and the way down to the PTX machine. */
#ifndef EMULATOR_KERNEL_H
#define EMULATOR_KERNEL_H

#include "emulator/operation.h"

/* Checks all but the cluster shape, which a graph node gets later, and copies the arguments. */
CUresult kernel_prepare(const CUDA_KERNEL_NODE_PARAMS_v3 *request, operation *out_operation,
                        context **out_context);

/* Applies an attribute that is valid for graph nodes as well as launches. */
CUresult kernel_set_attribute(operation *self, CUlaunchAttributeID id,
                              const CUlaunchAttributeValue *value);

/* The last check before it can run: its function is still loaded, and its cluster shape fits. */
CUresult kernel_check_complete(const operation *self);

void kernel_run(const operation *self, context *owner, condition_table *conditions);

#endif
