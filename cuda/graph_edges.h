#ifndef XLAGPU_CUDA_GRAPH_EDGES_H
#define XLAGPU_CUDA_GRAPH_EDGES_H

#include "cuda/graph_plan.h"

/* Sets the dependencies of every node under `root`, so that any order that they allow gives the
 * result of program order. */
XLAGPU_CHECKED xlagpu_error *xlagpu_graph_add_edges(xlagpu_program *program,
                                                    xlagpu_graph_body *root);

#endif
