#include "emulator/graph_node.h"

#include <stdlib.h>

#include "emulator/call.h"
#include "emulator/context.h"
#include "emulator/kernel.h"
#include "emulator/settings.h"
#include "emulator/transfer.h"

static CUresult check_unused_bytes(const CUgraphNodeParams *request, size_t used_size) {
  const uint8_t *bytes = (const uint8_t *)request;
  const size_t used_start = offsetof(CUgraphNodeParams, reserved1);
  for (size_t i = offsetof(CUgraphNodeParams, reserved0); i < sizeof *request; i++) {
    REQUIRE(!bytes[i] || (i >= used_start && i < used_start + used_size),
            "byte %zu of the node's parameters is unused, and so must be 0", i);
  }
  return CUDA_SUCCESS;
}

static CUresult prepare_operation(const CUgraphNodeParams *request, operation *out_operation,
                                  context **out_context) {
  switch (request->type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
      TRY(check_unused_bytes(request, sizeof request->kernel));
      return kernel_prepare(&request->kernel, out_operation, out_context);
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      TRY(check_unused_bytes(request, sizeof request->memcpy));
      return transfer_prepare_copy_node(&request->memcpy, out_operation, out_context);
    case CU_GRAPH_NODE_TYPE_MEMSET:
      TRY(check_unused_bytes(request, sizeof request->memset));
      return transfer_prepare_fill_node(&request->memset, out_operation, out_context);
    case CU_GRAPH_NODE_TYPE_HOST:
      TRY(check_unused_bytes(request, sizeof request->host));
      REQUIRE(request->host.fn, "the host node has no function");
      *out_operation = (operation){.kind = OPERATION_HOST_FUNCTION,
                                   .host = {request->host.fn, request->host.userData}};
      return CUDA_SUCCESS;
    case CU_GRAPH_NODE_TYPE_EMPTY: return check_unused_bytes(request, 0);
    default:
      return REFUSE(CUDA_ERROR_NOT_SUPPORTED, "a node of type %d is not supported here",
                    (int)request->type);
  }
}

CUresult graph_node_prepare_operation(const CUgraphNodeParams *request, node_contents *contents) {
  context *owner = NULL;
  TRY(prepare_operation(request, &contents->operation, &owner));
  if (!owner) return CUDA_SUCCESS;
  contents->context = owner->object.handle;
  return context_check_fault(owner);
}

static CUresult make_room_for_bodies(size_t count, node_contents *contents) {
  contents->bodies = calloc(count, sizeof *contents->bodies);
  contents->body_handles = calloc(count, sizeof *contents->body_handles);
  if (!contents->bodies || !contents->body_handles) return REFUSE_NO_HOST_MEMORY();
  contents->body_count = count;
  return CUDA_SUCCESS;
}

static CUresult prepare_child(const CUgraphNodeParams *request, node_contents *contents) {
  TRY(check_unused_bytes(request, sizeof request->graph));
  if (request->graph.ownership != CU_GRAPH_CHILD_GRAPH_OWNERSHIP_CLONE) {
    return REFUSE(CUDA_ERROR_NOT_SUPPORTED, "the emulator clones child graphs, and moves none");
  }
  graph *child = NULL;
  TRY(graph_find(request->graph.graph, &child));
  if (child->root->conditions.count) {
    return REFUSE(CUDA_ERROR_NOT_SUPPORTED, "a graph with conditional nodes cannot be a child");
  }
  contents->context = child->context;
  TRY(make_room_for_bodies(1, contents));
  return graph_clone(child, &contents->bodies[0]);
}

static CUresult check_body_count(CUgraphConditionalNodeType type, unsigned count) {
  REQUIRE((unsigned)type <= CU_GRAPH_COND_TYPE_SWITCH, "%d is no conditional type", (int)type);
  const bool has_else = type == CU_GRAPH_COND_TYPE_IF && count == 2;
  REQUIRE(count == 1 || has_else || (type == CU_GRAPH_COND_TYPE_SWITCH && count),
          "a conditional node of type %d cannot have %u bodies", (int)type, count);
  if (has_else) return call_check_version(12080, "an IF node with an ELSE body");
  if (type == CU_GRAPH_COND_TYPE_SWITCH) return call_check_version(12080, "a SWITCH node");
  return CUDA_SUCCESS;
}

static bool is_within(const graph *inner, CUgraph outer) {
  while (inner->object.handle != outer && inner->owner) inner = inner->owner->graph;
  return inner->object.handle == outer;
}

static CUresult prepare_conditional(const graph *parent, const CUgraphNodeParams *request,
                                    node_contents *contents) {
  const CUDA_CONDITIONAL_NODE_PARAMS *conditional = &request->conditional;
  TRY(check_unused_bytes(request, sizeof *conditional));
  TRY(check_body_count(conditional->type, conditional->size));
  const condition *steering = condition_find(&parent->root->conditions, conditional->handle);
  REQUIRE(steering && is_within(parent, steering->graph),
          "the conditional handle was not made for this graph, nor for one that holds it");
  REQUIRE(!steering->has_node, "the conditional handle already belongs to a node");
  REQUIRE(conditional->ctx == steering->context,
          "a conditional node's context must be that of its handle");

  contents->context = conditional->ctx;
  contents->condition = conditional->handle;
  contents->conditional_type = conditional->type;
  TRY(make_room_for_bodies(conditional->size, contents));
  for (size_t i = 0; i < contents->body_count; i++) {
    contents->bodies[i] = graph_create(false);
    if (!contents->bodies[i]) return REFUSE_NO_HOST_MEMORY();
    contents->body_handles[i] = contents->bodies[i]->object.handle;
  }
  return CUDA_SUCCESS;
}

static CUresult prepare(const graph *parent, const CUgraphNodeParams *request,
                        node_contents *contents) {
  switch (request->type) {
    case CU_GRAPH_NODE_TYPE_GRAPH: return prepare_child(request, contents);
    case CU_GRAPH_NODE_TYPE_CONDITIONAL: return prepare_conditional(parent, request, contents);
    default: return graph_node_prepare_operation(request, contents);
  }
}

static void drop_chosen_dependency(dependency_list *list) {
  size_t kept = 0;
  for (size_t i = 0; i < list->count; i++) {
    if (!settings_drops_dependency()) list->items[kept++] = list->items[i];
  }
  list->count = kept;
}

CUresult cuGraphAddNode_v2(CUgraphNode *out_node, CUgraph handle, const CUgraphNode *nodes,
                           const CUgraphEdgeData *edges, size_t count, CUgraphNodeParams *request) {
  BEGIN_CALL_SINCE(12030, CALL_NEEDS_INIT);
  REQUIRE_POINTER(out_node);
  REQUIRE_POINTER(request);
  graph *parent = NULL;
  TRY(graph_find(handle, &parent));

  dependency_list dependencies = {0};
  node_contents contents = {0};
  graph_node *node = NULL;
  CUresult result = graph_read_dependencies(parent, nodes, edges, count, &dependencies);
  if (!result) result = prepare(parent, request, &contents);
  if (!result) drop_chosen_dependency(&dependencies);
  if (!result) result = graph_add_node(parent, &contents, &dependencies, &node);
  free(dependencies.items);
  if (result) {
    node_contents_release(&contents);
    return result;
  }
  condition *steering = condition_find(&parent->root->conditions, contents.condition);
  if (steering) {
    steering->has_node = true;
    request->conditional.phGraph_out = node->contents.body_handles;
  }
  *out_node = node->object.handle;
  return CUDA_SUCCESS;
}

CUresult cuGraphKernelNodeSetAttribute(CUgraphNode handle, CUlaunchAttributeID id,
                                       const CUlaunchAttributeValue *value) {
  BEGIN_CALL(CALL_NEEDS_INIT);
  REQUIRE_POINTER(value);
  graph_node *node = NULL;
  TRY(graph_node_find(handle, &node));
  REQUIRE(node->contents.operation.kind == OPERATION_KERNEL, "the node is no kernel node");
  return kernel_set_attribute(&node->contents.operation, id, value);
}

CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle *out_handle, CUgraph graph_handle,
                                        CUcontext context_handle, unsigned default_value,
                                        unsigned flags) {
  BEGIN_CALL_SINCE(12030, CALL_NEEDS_INIT);
  static uint32_t serial;
  REQUIRE_POINTER(out_handle);
  REQUIRE(flags <= CU_GRAPH_COND_ASSIGN_DEFAULT, "%#x holds unknown handle flags", flags);
  graph *parent = NULL;
  context *owner = NULL;
  TRY(graph_find(graph_handle, &parent));
  TRY(context_find(context_handle, &owner));
  condition_table *conditions = &parent->root->conditions;
  TRY(ARRAY_RESERVE(*conditions, 1));
  *out_handle = UINT64_C(1) << 63 | (uint64_t)++serial << 32 | conditions->count;
  conditions->items[conditions->count++] = (condition){.handle = *out_handle,
                                                       .graph = graph_handle,
                                                       .context = context_handle,
                                                       .has_default = flags,
                                                       .default_value = default_value};
  return CUDA_SUCCESS;
}
