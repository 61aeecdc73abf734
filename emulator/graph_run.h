/* Runs one launch of an executable graph. */
#ifndef EMULATOR_GRAPH_RUN_H
#define EMULATOR_GRAPH_RUN_H

#include "emulator/graph.h"

/* Stops at a fault, which goes to `owner`. */
void graph_run(graph *root, context *owner);

#endif
