/* The shape of a program's CUDA graph, worked out once for all its calls.
 *
 * Every node is a kernel or a conditional node. Copies and fills are kernels too, because a
 * memcpy node cannot move with a loop, nor be updated to memory of another kind (from a pool, say).
 */
#ifndef XLAGPU_CUDA_GRAPH_PLAN_H
#define XLAGPU_CUDA_GRAPH_PLAN_H

#include "driver_api/types.h"
#include "runtime/program.h"

typedef struct xlagpu_graph_body {
  uint32_t count;
  struct xlagpu_graph_node *nodes;
} xlagpu_graph_body;

typedef struct xlagpu_graph_node {
  uint32_t dependency_count;
  const uint32_t *dependencies; /* Earlier nodes of the same body. */

  const xlagpu_launch_thunk *launch; /* NULL in a conditional node. */
  bool is_bound;                     /* Its arguments change with the caller's buffers. */
  bool is_optional;                  /* A copy to switch off while its two buffers are one. */

  CUgraphConditionalNodeType type;
  uint32_t handle_slot; /* Holds the conditional handle in place of an address. */
  uint32_t body_count;
  xlagpu_graph_body *bodies;
} xlagpu_graph_node;

typedef struct xlagpu_graph_plan {
  xlagpu_graph_body root;
  const CUfunction *functions; /* By kernel. */
  uint32_t slot_count;
  uint32_t counter_slot; /* 8 bytes for each loop that counts its trips. */
  uint32_t node_count, bound_node_count;
  uint32_t buffer_slot_count;
  uint32_t *buffer_slots; /* Those that hold the caller's buffers. */
  bool uses_control_kernels;
  uint32_t table_count;
  xlagpu_constant *tables; /* Of loop offsets. */
} xlagpu_graph_plan;

/* Adds the slots that the graph needs. Given the plan of the same steps before fusion, it takes
 * that one's counters and tables, and so needs no device memory of its own. */
XLAGPU_CHECKED xlagpu_error *xlagpu_graph_plan_create(xlagpu_program *program,
                                                      xlagpu_sequence steps,
                                                      const CUfunction *functions,
                                                      const xlagpu_graph_plan *unfused,
                                                      xlagpu_graph_plan *out_plan);

#endif
