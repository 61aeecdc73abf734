/* A call's graphs: one for each set of buffers that keeps coming back. */
#ifndef XLAGPU_CUDA_GRAPH_CACHE_H
#define XLAGPU_CUDA_GRAPH_CACHE_H

#include "cuda/driver.h"
#include "runtime/call.h"

XLAGPU_CHECKED xlagpu_error *xlagpu_graph_cache_prepare(xlagpu_call *call);
void xlagpu_graph_cache_release(xlagpu_call *call);
XLAGPU_CHECKED xlagpu_error *xlagpu_graph_cache_enqueue(xlagpu_call *call, CUstream stream);

#endif
