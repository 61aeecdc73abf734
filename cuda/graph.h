/* One CUDA graph of a plan: built once, and updated where addresses change. */
#ifndef XLAGPU_CUDA_GRAPH_H
#define XLAGPU_CUDA_GRAPH_H

#include "cuda/driver.h"
#include "cuda/graph_plan.h"

typedef struct xlagpu_graph xlagpu_graph;

/* `addresses` is a call's table, by slot. */
XLAGPU_CHECKED xlagpu_error *xlagpu_graph_create(const xlagpu_program *program,
                                                 const xlagpu_graph_plan *plan,
                                                 const uint64_t *addresses,
                                                 xlagpu_graph **out_graph);
void xlagpu_graph_destroy(xlagpu_graph *graph);

/* Whether it was last given the same buffers. */
bool xlagpu_graph_has_buffers(const xlagpu_graph *graph, const uint64_t *addresses);

/* Adds the number of nodes that it had to change to `update_count`. */
XLAGPU_CHECKED xlagpu_error *xlagpu_graph_update(xlagpu_graph *graph, const uint64_t *addresses,
                                                 uint64_t *update_count);

XLAGPU_CHECKED xlagpu_error *xlagpu_graph_launch(const xlagpu_graph *graph, CUstream stream);

#endif
