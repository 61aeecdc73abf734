/* Streams, events, kernels and graphs. */
#include <stdbool.h>
#include <stdlib.h>

#include "bench/null_driver/null_driver.h"

NULL_DRIVER_CREATES(cuStreamCreate)
NULL_DRIVER_CREATES(cuStreamCreateWithPriority)
NULL_DRIVER_CREATES(cuEventCreate)
NULL_DRIVER_DOES_NOTHING(WAITS, cuStreamSynchronize)
NULL_DRIVER_DOES_NOTHING(WAITS, cuEventSynchronize)
NULL_DRIVER_DOES_NOTHING(WAITS, cuCtxSynchronize)

NULL_DRIVER_FUNCTION(cuStreamIsCapturing, CUstream stream, CUstreamCaptureStatus *out_status) {
  (void)stream;
  *out_status = CU_STREAM_CAPTURE_STATUS_NONE;
  return null_driver_count(NULL_DRIVER_OTHER);
}

NULL_DRIVER_FUNCTION(cuLaunchHostFunc, CUstream stream, CUhostFn function, void *data) {
  (void)stream;
  function(data);
  return null_driver_count(NULL_DRIVER_OTHER);
}

NULL_DRIVER_FUNCTION(cuLaunchHostFunc_v2, CUstream stream, CUhostFn function, void *data) {
  return cuLaunchHostFunc(stream, function, data);
}

NULL_DRIVER_CREATES(cuModuleLoadData)
NULL_DRIVER_CREATES(cuModuleLoadDataEx)
NULL_DRIVER_CREATES(cuModuleLoadFatBinary)
NULL_DRIVER_CREATES(cuModuleGetFunction)
NULL_DRIVER_DOES_NOTHING(KERNELS, cuLaunchKernel)
NULL_DRIVER_DOES_NOTHING(KERNELS, cuLaunchKernelEx)
NULL_DRIVER_DOES_NOTHING(OTHER, cuTensorMapEncodeTiled)

NULL_DRIVER_FUNCTION(cuFuncGetAttribute, int *out_value, int attribute) {
  enum { MAX_THREADS_PER_BLOCK = 0 };
  *out_value = attribute == MAX_THREADS_PER_BLOCK ? 1024 : 0;
  return null_driver_count(NULL_DRIVER_OTHER);
}

/* xlagpu asks for the parameter after the last, to see that there is none. */
NULL_DRIVER_FUNCTION(cuFuncGetParamInfo, void) {
  null_driver_count(NULL_DRIVER_OTHER);
  return CUDA_ERROR_INVALID_VALUE;
}

/* The bodies of conditional nodes, which their graph owns. */
typedef struct bodies {
  struct bodies *next;
  unsigned count;
  CUgraph graphs[];
} bodies;

struct CUgraph_st {
  size_t node_count;
  bodies *bodies;
};

NULL_DRIVER_FUNCTION(cuGraphCreate, CUgraph *out_graph) {
  *out_graph = calloc(1, sizeof **out_graph);
  return *out_graph ? null_driver_count(NULL_DRIVER_OTHER) : CUDA_ERROR_OUT_OF_MEMORY;
}

NULL_DRIVER_FUNCTION(cuGraphDestroy, CUgraph graph) {
  while (graph->bodies) {
    bodies *first = graph->bodies;
    graph->bodies = first->next;
    for (unsigned i = 0; i < first->count; i++) cuGraphDestroy(first->graphs[i]);
    free(first);
  }
  free(graph);
  return null_driver_count(NULL_DRIVER_OTHER);
}

static CUresult add_bodies(CUgraph graph, CUDA_CONDITIONAL_NODE_PARAMS *conditional) {
  bodies *added = malloc(sizeof *added + conditional->size * sizeof(CUgraph));
  if (!added) return CUDA_ERROR_OUT_OF_MEMORY;
  added->next = graph->bodies;
  graph->bodies = added;
  conditional->phGraph_out = added->graphs;
  for (added->count = 0; added->count < conditional->size; added->count++) {
    if (cuGraphCreate(&added->graphs[added->count])) return CUDA_ERROR_OUT_OF_MEMORY;
  }
  return CUDA_SUCCESS;
}

/* Handles are multiples of 16, which leaves room for a node's type. */
enum { NODE_TYPE_MASK = 15 };

static CUresult add_node(CUgraphNode *out_node, CUgraph graph, CUgraphNodeType type) {
  graph->node_count++;
  *out_node = (CUgraphNode)((uintptr_t)null_driver_new_handle() | type);
  return null_driver_count(NULL_DRIVER_OTHER);
}

NULL_DRIVER_FUNCTION(cuGraphAddNode_v2, CUgraphNode *out_node, CUgraph graph, const void *ahead,
                     const void *edges, size_t count, CUgraphNodeParams *parameters) {
  (void)ahead, (void)edges, (void)count;
  bool is_conditional = parameters->type == CU_GRAPH_NODE_TYPE_CONDITIONAL;
  CUresult result = is_conditional ? add_bodies(graph, &parameters->conditional) : CUDA_SUCCESS;
  return result ? result : add_node(out_node, graph, parameters->type);
}

#define ADDS_NODE(name, type)                                        \
  NULL_DRIVER_FUNCTION(name, CUgraphNode *out_node, CUgraph graph) { \
    return add_node(out_node, graph, CU_GRAPH_NODE_TYPE_##type);     \
  }
ADDS_NODE(cuGraphAddKernelNode_v2, KERNEL)
ADDS_NODE(cuGraphAddMemcpyNode, MEMCPY)
ADDS_NODE(cuGraphAddMemsetNode, MEMSET)
ADDS_NODE(cuGraphAddChildGraphNode, GRAPH)
ADDS_NODE(cuGraphAddEmptyNode, EMPTY)

NULL_DRIVER_FUNCTION(cuGraphNodeGetType, CUgraphNode node, CUgraphNodeType *out_type) {
  *out_type = (uintptr_t)node & NODE_TYPE_MASK;
  return null_driver_count(NULL_DRIVER_OTHER);
}

NULL_DRIVER_FUNCTION(cuGraphGetNodes, CUgraph graph, CUgraphNode *out_nodes, size_t *out_count) {
  *out_count = graph->node_count;
  return out_nodes ? CUDA_ERROR_NOT_SUPPORTED : null_driver_count(NULL_DRIVER_OTHER);
}

NULL_DRIVER_CREATES(cuGraphConditionalHandleCreate)
NULL_DRIVER_CREATES(cuGraphInstantiateWithFlags)
NULL_DRIVER_DOES_NOTHING(GRAPHS, cuGraphLaunch)
NULL_DRIVER_DOES_NOTHING(UPDATES, cuGraphNodeSetEnabled)
NULL_DRIVER_DOES_NOTHING(UPDATES, cuGraphExecNodeSetParams)
NULL_DRIVER_DOES_NOTHING(UPDATES, cuGraphExecKernelNodeSetParams_v2)
NULL_DRIVER_DOES_NOTHING(UPDATES, cuGraphExecMemcpyNodeSetParams)
NULL_DRIVER_DOES_NOTHING(UPDATES, cuGraphExecMemsetNodeSetParams)
NULL_DRIVER_DOES_NOTHING(UPDATES, cuGraphExecChildGraphNodeSetParams)
