/* Copies and fills: their rules, and running them. */
#ifndef EMULATOR_TRANSFER_H
#define EMULATOR_TRANSFER_H

#include "emulator/operation.h"

CUresult transfer_prepare_copy_node(const CUDA_MEMCPY_NODE_PARAMS *request,
                                    operation *out_operation, context **out_context);
CUresult transfer_prepare_fill_node(const CUDA_MEMSET_NODE_PARAMS_v2 *request,
                                    operation *out_operation, context **out_context);

/* Both refuse a size of 0. */
CUresult transfer_prepare_copy(CUmemorytype to_type, uint64_t to, CUmemorytype from_type,
                               uint64_t from, size_t size, operation *out_operation);
CUresult transfer_prepare_fill(const context *owner, uint64_t to, unsigned value,
                               unsigned element_size, size_t count, operation *out_operation);

void transfer_run_copy(const operation *self, context *owner);
void transfer_run_fill(const operation *self, context *owner);

#endif
