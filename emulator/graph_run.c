#include "emulator/graph_run.h"

#include <stdlib.h>

#include "emulator/context.h"

typedef struct running_launch {
  uint64_t id;
  context *context;
  condition_table *conditions;
} running_launch;

static void run_graph(graph *self, const running_launch *launch);

/* Updates can change what a programmatic edge allows, so this looks at the nodes as they are. */
static void choose_order(graph *self) {
  order_edge *edges = calloc(self->edges.count + 1, sizeof *edges);
  if (!edges) {
    for (size_t i = 0; i < self->nodes.count; i++) self->order[i] = (uint32_t)i;
    return;
  }
  for (size_t i = 0; i < self->edges.count; i++) {
    edges[i] = self->edges.items[i];
    const graph_node *from = self->nodes.items[edges[i].from], *to = self->nodes.items[edges[i].to];
    edges[i].overlaps = edges[i].overlaps && !from->is_disabled && !to->is_disabled &&
                        operation_can_run_early(&to->contents.operation);
  }
  order_choose(self->nodes.count, edges, self->edges.count, self->order);
  free(edges);
}

static void run_conditional(const node_contents *node, const running_launch *launch) {
  const condition *steering = condition_find(launch->conditions, node->condition);
  if (!steering || !steering->has_value) {
    context_set_fault(launch->context, CUDA_ERROR_LAUNCH_FAILED,
                      "a conditional node ran before anything in this launch set its handle, "
                      "which has no default");
    return;
  }
  if (node->conditional_type == CU_GRAPH_COND_TYPE_WHILE) {
    while (steering->value && !launch->context->fault) run_graph(node->bodies[0], launch);
    return;
  }
  const uint32_t value = steering->value;
  const size_t chosen = node->conditional_type == CU_GRAPH_COND_TYPE_IF ? !value : value;
  if (chosen < node->body_count) run_graph(node->bodies[chosen], launch);
}

static void run_graph(graph *self, const running_launch *launch) {
  if (self->launch != launch->id) self->run_count = 0;
  self->launch = launch->id;
  /* A loop's body gets a new order after 0, 1, 2, 4 ... trips, which costs next to nothing. */
  if ((self->run_count & (self->run_count - 1)) == 0) choose_order(self);
  self->run_count++;

  for (size_t i = 0; i < self->nodes.count && !launch->context->fault; i++) {
    const graph_node *node = self->nodes.items[self->order[i]];
    if (node->contents.condition) {
      run_conditional(&node->contents, launch);
    } else if (node->contents.body_count) {
      run_graph(node->contents.bodies[0], launch);
    } else if (!node->is_disabled) {
      operation_run(&node->contents.operation, launch->context, launch->conditions);
    }
  }
}

void graph_run(graph *root, context *owner) {
  static uint64_t last_id;
  for (size_t i = 0; i < root->conditions.count; i++) {
    condition *reset = &root->conditions.items[i];
    reset->has_value = reset->has_default;
    reset->value = reset->default_value;
  }
  run_graph(root, &(running_launch){++last_id, owner, &root->conditions});
}
