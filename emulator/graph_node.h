/* From a caller's CUgraphNodeParams to what a node holds. */
#ifndef EMULATOR_GRAPH_NODE_H
#define EMULATOR_GRAPH_NODE_H

#include "emulator/graph.h"

/* For kernel, copy, memset, host and empty nodes. Fills in zeroed contents. */
CUresult graph_node_prepare_operation(const CUgraphNodeParams *request, node_contents *contents);

#endif
