#include "cuda/graph.h"

#include "base/error.h"
#include "cuda/arguments.h"
#include "cuda/program.h"

/* A kernel node whose arguments follow the caller's buffers. */
typedef struct bound_node {
  const xlagpu_graph_node *plan;
  CUgraphNode handle;
  xlagpu_arguments arguments;
  bool is_stale; /* The driver has yet to see `arguments`. */
  bool is_disabled;
} bound_node;

typedef struct graph {
  const xlagpu_cuda_driver *driver;
  const CUfunction *functions;
  CUgraph root; /* Updates name its nodes, so it stays. */
  CUgraphExec executable;
  uint32_t bound_count;
  bound_node *bound;
} graph;

typedef struct builder {
  xlagpu_call *call;
  graph *graph;
  CUcontext context;
  xlagpu_arena scratch;
} builder;

/* A CUgraph, and the nodes that it has been given so far. */
typedef struct open_body {
  const xlagpu_graph_body *plan;
  CUgraph handle;
  CUgraphNode *nodes;
} open_body;

static xlagpu_error *build_body(builder *state, const xlagpu_graph_body *plan, CUgraph handle);

static void clear_parameters(CUgraphNodeParams *parameters, CUgraphNodeType type) {
  memset(parameters, 0, sizeof *parameters);
  parameters->type = type;
}

static void describe_kernel(const graph *owner, const xlagpu_launch_thunk *launch,
                            xlagpu_arguments arguments, CUgraphNodeParams *out) {
  clear_parameters(out, CU_GRAPH_NODE_TYPE_KERNEL);
  out->kernel.func = owner->functions[launch->kernel];
  out->kernel.gridDimX = launch->grid[0];
  out->kernel.gridDimY = launch->grid[1];
  out->kernel.gridDimZ = launch->grid[2];
  out->kernel.blockDimX = launch->block[0];
  out->kernel.blockDimY = launch->block[1];
  out->kernel.blockDimZ = launch->block[2];
  out->kernel.sharedMemBytes = launch->shared_bytes;
  out->kernel.kernelParams = arguments.pointers;
}

/* As in a stream, a kernel may start early only behind a single kernel. Ours are left out, since
 * they may be switched off. */
static bool starts_early(const builder *state, const open_body *body,
                         const xlagpu_graph_node *node) {
  if (!node->launch || !node->launch->programmatic || node->dependency_count != 1) return false;
  const xlagpu_launch_thunk *ahead = body->plan->nodes[node->dependencies[0]].launch;
  return ahead && ahead->kernel < state->call->program->executable->kernel_count;
}

static xlagpu_error *add_node(builder *state, const open_body *body, uint32_t index,
                              CUgraphNodeParams *parameters) {
  static const CUgraphEdgeData early_start = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                              .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  const xlagpu_graph_node *node = &body->plan->nodes[index];
  CUgraphNode *ahead = XLAGPU_ARENA_NEW(&state->scratch, CUgraphNode, node->dependency_count);
  if (!ahead) return xlagpu_error_out_of_memory();
  for (uint32_t i = 0; i < node->dependency_count; i++)
    ahead[i] = body->nodes[node->dependencies[i]];
  return XLAGPU_CUDA(state->graph->driver, cuGraphAddNode_v2, &body->nodes[index], body->handle,
                     node->dependency_count ? ahead : NULL,
                     starts_early(state, body, node) ? &early_start : NULL, node->dependency_count,
                     parameters);
}

static xlagpu_error *add_kernel(builder *state, const open_body *body, uint32_t index) {
  const xlagpu_graph_node *node = &body->plan->nodes[index];
  const xlagpu_launch_thunk *launch = node->launch;
  graph *owner = state->graph;
  xlagpu_arguments arguments;
  XLAGPU_RETURN_IF_ERROR(
      xlagpu_arguments_allocate(&arguments, node->is_bound ? &state->call->arena : &state->scratch,
                                launch->parameter_count, launch->parameter_size));
  xlagpu_arguments_fill(arguments, launch, state->call->addresses);
  CUgraphNodeParams parameters;
  describe_kernel(owner, launch, arguments, &parameters);
  XLAGPU_RETURN_IF_ERROR(add_node(state, body, index, &parameters));
  if (node->is_bound) {
    owner->bound[owner->bound_count++] =
        (bound_node){.plan = node, .handle = body->nodes[index], .arguments = arguments};
  }
  if (!launch->cluster[0]) return NULL;
  CUlaunchAttributeValue cluster = {
      .clusterDim = {launch->cluster[0], launch->cluster[1], launch->cluster[2]}};
  return XLAGPU_CUDA(owner->driver, cuGraphKernelNodeSetAttribute, body->nodes[index],
                     CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &cluster);
}

static xlagpu_error *add_conditional(builder *state, const open_body *body, uint32_t index) {
  const xlagpu_graph_node *node = &body->plan->nodes[index];
  CUgraphNodeParams parameters;
  clear_parameters(&parameters, CU_GRAPH_NODE_TYPE_CONDITIONAL);
  parameters.conditional.handle = state->call->addresses[node->handle_slot];
  parameters.conditional.type = node->type;
  parameters.conditional.size = node->body_count;
  parameters.conditional.ctx = state->context;
  XLAGPU_RETURN_IF_ERROR(add_node(state, body, index, &parameters));
  for (uint32_t i = 0; i < node->body_count; i++) {
    XLAGPU_RETURN_IF_ERROR(
        build_body(state, &node->bodies[i], parameters.conditional.phGraph_out[i]));
  }
  return NULL;
}

static xlagpu_error *build_body(builder *state, const xlagpu_graph_body *plan, CUgraph handle) {
  const xlagpu_cuda_driver *driver = state->graph->driver;
  open_body body = {plan, handle, XLAGPU_ARENA_NEW(&state->scratch, CUgraphNode, plan->count + 1)};
  if (!body.nodes) return xlagpu_error_out_of_memory();
  if (!plan->count) { /* NVIDIA's documents do not promise that a graph may have no nodes. */
    CUgraphNodeParams parameters;
    clear_parameters(&parameters, CU_GRAPH_NODE_TYPE_EMPTY);
    return XLAGPU_CUDA(driver, cuGraphAddNode_v2, body.nodes, handle, NULL, NULL, 0, &parameters);
  }
  /* The kernels that set a handle come before the node that tests it. */
  for (uint32_t i = 0; i < plan->count; i++) {
    if (plan->nodes[i].launch) continue;
    XLAGPU_RETURN_IF_ERROR(XLAGPU_CUDA(driver, cuGraphConditionalHandleCreate,
                                       &state->call->addresses[plan->nodes[i].handle_slot], handle,
                                       state->context, 0, 0));
  }
  for (uint32_t i = 0; i < plan->count; i++) {
    XLAGPU_RETURN_IF_ERROR(plan->nodes[i].launch ? add_kernel(state, &body, i)
                                                 : add_conditional(state, &body, i));
  }
  return NULL;
}

xlagpu_error *xlagpu_graph_prepare(xlagpu_call *call) {
  const xlagpu_cuda_program *cuda = call->program->backend;
  const xlagpu_cuda_device *device = xlagpu_cuda_device_of(call->program->device);
  graph *ours = XLAGPU_ARENA_NEW(&call->arena, graph, 1);
  bound_node *bound = XLAGPU_ARENA_NEW(&call->arena, bound_node, cuda->graph_plan.bound_node_count);
  if (!ours || !bound) return xlagpu_error_out_of_memory();
  *ours = (graph){.driver = &device->driver, .functions = cuda->functions, .bound = bound};
  call->backend = ours;
  XLAGPU_RETURN_IF_ERROR(XLAGPU_CUDA(ours->driver, cuGraphCreate, &ours->root, 0));
  builder state = {.call = call, .graph = ours, .context = device->context};
  xlagpu_error *error = build_body(&state, &cuda->graph_plan.root, ours->root);
  xlagpu_arena_release(&state.scratch);
  if (error) return error;
  return XLAGPU_CUDA(ours->driver, cuGraphInstantiateWithFlags, &ours->executable, ours->root, 0);
}

void xlagpu_graph_release(xlagpu_call *call) {
  const graph *ours = call->backend;
  if (ours->executable) ours->driver->cuGraphExecDestroy(ours->executable);
  if (ours->root) ours->driver->cuGraphDestroy(ours->root);
}

static bool copies_onto_itself(const xlagpu_launch_thunk *copy, const uint64_t *addresses) {
  xlagpu_slice to = copy->buffers[0].slice, from = copy->buffers[1].slice;
  return addresses[to.allocation] + to.offset == addresses[from.allocation] + from.offset;
}

/* A node remembers what a failure left undone, so the next run catches up. */
static xlagpu_error *update_node(const graph *owner, bound_node *node, const uint64_t *addresses) {
  const xlagpu_launch_thunk *launch = node->plan->launch;
  bool is_needless = node->plan->is_optional && copies_onto_itself(launch, addresses);
  if (is_needless != node->is_disabled) {
    XLAGPU_RETURN_IF_ERROR(XLAGPU_CUDA(owner->driver, cuGraphNodeSetEnabled, owner->executable,
                                       node->handle, !is_needless));
    node->is_disabled = is_needless;
  }
  if (is_needless) return NULL;
  node->is_stale |= xlagpu_arguments_relocate(node->arguments, launch, addresses);
  if (!node->is_stale) return NULL;
  CUgraphNodeParams parameters;
  describe_kernel(owner, launch, node->arguments, &parameters);
  XLAGPU_RETURN_IF_ERROR(XLAGPU_CUDA(owner->driver, cuGraphExecNodeSetParams, owner->executable,
                                     node->handle, &parameters));
  node->is_stale = false;
  return NULL;
}

xlagpu_error *xlagpu_graph_enqueue(xlagpu_call *call, CUstream stream) {
  const graph *ours = call->backend;
  for (uint32_t i = 0; call->addresses_moved && i < ours->bound_count; i++) {
    XLAGPU_RETURN_IF_ERROR(update_node(ours, &ours->bound[i], call->addresses));
  }
  call->addresses_moved = false;
  return XLAGPU_CUDA(ours->driver, cuGraphLaunch, ours->executable, stream);
}
