/* A call's CUDA graph: built once, updated where addresses change, launched in one driver call. */
#ifndef XLAGPU_CUDA_GRAPH_H
#define XLAGPU_CUDA_GRAPH_H

#include "cuda/driver.h"
#include "runtime/call.h"

XLAGPU_CHECKED xlagpu_error *xlagpu_graph_prepare(xlagpu_call *call);
void xlagpu_graph_release(xlagpu_call *call);
XLAGPU_CHECKED xlagpu_error *xlagpu_graph_enqueue(xlagpu_call *call, CUstream stream);

#endif
