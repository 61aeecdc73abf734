/* These thunks run others on slices of their buffers. The others index a table of those slices as
 * if it were the allocations, so binding that table turns them into plain thunks. */
#include "loader/induction.h"
#include "loader/shape.h"
#include "loader/thunk.h"

static xlagpu_error *decode_bound(const xlagpu_scope *scope, const xlagpu_slice *bindings,
                                  size_t count, const Xlagpu__Sequence *thunks) {
  xlagpu_scope inner = *scope;
  inner.bindings = bindings;
  inner.binding_count = count;
  return xlagpu_decode_sequence(&inner, thunks);
}

static xlagpu_error *apply_config(const xlagpu_scope *scope, const Xlagpu__SliceConfig *config,
                                  int64_t size, xlagpu_slice *binding) {
  /* XLA counts from the innermost loop, and takes a loop that is not there to be on trip 0. */
  bool moves = config->has_loop_index && (uint64_t)config->loop_index < scope->loop_depth;
  xlagpu_loop_offset offset = {.loop_depth = moves ? scope->loop_depth - 1 - config->loop_index : 0,
                               .start = config->byte_offset,
                               .stride = config->byte_stride,
                               .limit = binding->size - size};
  if (config->offsets_case == XLAGPU__SLICE_CONFIG__OFFSETS_TABLE) {
    Xlagpu__OffsetTable *table = config->table;
    if (!table->n_offsets) return XLAGPU_INVALID("its table of offsets is empty");
    for (size_t i = 0; i < table->n_offsets; i++)
      table->offsets[i] = xlagpu_clamp(table->offsets[i], offset.limit);
    return xlagpu_slice_narrow_by_table(scope, binding, offset.loop_depth, table->offsets,
                                        moves ? table->n_offsets : 1, size);
  }
  if (config->offsets_case == XLAGPU__SLICE_CONFIG__OFFSETS_LINEAR) {
    offset.start = config->linear->byte_offset;
    offset.stride = config->linear->byte_stride;
  }
  if (!moves) offset.stride = 0;
  return xlagpu_slice_narrow_by_loop(scope, binding, offset, size);
}

static xlagpu_error *bind_buffer(const xlagpu_scope *scope, Xlagpu__Slice *const *buffers,
                                 size_t buffer_count, int64_t buffer,
                                 const Xlagpu__SliceConfig *config, int64_t size,
                                 xlagpu_slice *out_binding) {
  if ((uint64_t)buffer >= buffer_count) return XLAGPU_INVALID("it names a missing buffer");
  XLAGPU_RETURN_IF_ERROR(xlagpu_slice_resolve(scope, buffers[buffer], out_binding));
  return config ? apply_config(scope, config, size, out_binding) : NULL;
}

xlagpu_error *xlagpu_decode_dynamic_slice_fusion(const xlagpu_scope *scope,
                                                 const Xlagpu__DynamicSliceFusionThunk *proto) {
  size_t count = proto->n_parameters + proto->n_results;
  if (proto->n_slice_allocations < count) return XLAGPU_INVALID("a slice's size is missing");
  xlagpu_slice *bindings = XLAGPU_ARENA_NEW(&scope->loader->scratch, xlagpu_slice, count);
  if (!bindings) return xlagpu_error_out_of_memory();
  for (size_t i = 0; i < count; i++) {
    int64_t size = proto->slice_allocations[i]->size;
    if (i < proto->n_parameters) {
      const Xlagpu__FusionParameter *parameter = proto->parameters[i];
      XLAGPU_RETURN_IF_ERROR(bind_buffer(scope, proto->parameter_buffers,
                                         proto->n_parameter_buffers, parameter->parameter_number,
                                         parameter->slice_config, size, &bindings[i]));
    } else {
      const Xlagpu__FusionResult *result = proto->results[i - proto->n_parameters];
      XLAGPU_RETURN_IF_ERROR(bind_buffer(scope, proto->result_buffers, proto->n_result_buffers,
                                         result->result_number, result->update_config, size,
                                         &bindings[i]));
    }
  }
  return decode_bound(scope, bindings, count, proto->embedded_thunks);
}

/* The byte offset of a slice of the older thunk, summed over its dimensions. */
typedef struct offset_sum {
  int64_t fixed;
  int64_t *by_trip; /* NULL if no dimension depends on the loop. */
} offset_sum;

static xlagpu_error *add_start(const xlagpu_scope *scope, const Xlagpu__InductionModules *modules,
                               const Xlagpu__Start *start, int64_t room, int64_t stride,
                               offset_sum *sum) {
  if (room < 0) return XLAGPU_INVALID("a slice is larger than its array");
  if (!room) return NULL;
  if (start->kind_case == XLAGPU__START__KIND_CONST_OFFSET) {
    sum->fixed += stride * xlagpu_clamp(start->const_offset, room);
    return NULL;
  }
  xlagpu_refusals *refusals = &scope->loader->refusals;
  if (start->kind_case != XLAGPU__START__KIND_HLO_MODULE_OFFSET_IDX)
    return xlagpu_refuse(refusals, "dynamic_slice_thunk with offsets in device memory");
  /* XLA advances the induction variable each time that the thunk runs, and never resets it. */
  if (!scope->run_count)
    return xlagpu_refuse(refusals, "dynamic_slice_thunk that is not in just one counted loop");
  int64_t *values;
  XLAGPU_RETURN_IF_ERROR(xlagpu_induction_tabulate(
      scope->loader, modules, start->hlo_module_offset_idx, scope->run_count, &values));
  if (!values) return NULL;
  for (uint64_t trip = 0; trip < scope->run_count; trip++) {
    values[trip] =
        stride * xlagpu_clamp(values[trip], room) + (sum->by_trip ? sum->by_trip[trip] : 0);
  }
  sum->by_trip = values;
  return NULL;
}

static xlagpu_error *bind_starts(const xlagpu_scope *scope, const Xlagpu__DynamicSliceThunk *proto,
                                 size_t argument, xlagpu_slice *binding) {
  xlagpu_loader *loader = scope->loader;
  const Xlagpu__Starts *starts = proto->offsets[argument]->offsets;
  const Xlagpu__Shape *whole_shape = proto->orig_shapes[argument]->shape;
  const Xlagpu__Shape *part_shape = proto->sliced_shapes[argument]->shape;
  if (!whole_shape || !part_shape) return XLAGPU_INVALID("a slice's shape is missing");
  xlagpu_array_info whole, part;
  XLAGPU_RETURN_IF_ERROR(xlagpu_shape_describe(loader, whole_shape, &whole));
  XLAGPU_RETURN_IF_ERROR(xlagpu_shape_describe(loader, part_shape, &part));
  if (whole.rank != part.rank || whole.rank != starts->n_offsets) {
    return XLAGPU_INVALID("a slice's rank does not match its array's");
  }
  if (whole.device_bits < 8) {
    XLAGPU_RETURN_IF_ERROR(
        xlagpu_refuse(&loader->refusals, "dynamic_slice_thunk of a packed array"));
  }
  offset_sum sum = {0};
  int64_t stride = whole.device_bits / 8;
  for (size_t i = 0; i < whole.rank; i++) {
    int64_t dimension = whole.minor_to_major[i];
    XLAGPU_RETURN_IF_ERROR(add_start(
        scope, proto->offset_as_function_of_indvar_modules_metadata, starts->offsets[dimension],
        whole.dimensions[dimension] - part.dimensions[dimension], stride, &sum));
    stride *= whole.dimensions[dimension];
  }
  if (!sum.by_trip) return xlagpu_slice_narrow(binding, sum.fixed, part.device_size);
  XLAGPU_RETURN_IF_ERROR(xlagpu_slice_narrow(binding, sum.fixed, binding->size - sum.fixed));
  return xlagpu_slice_narrow_by_table(scope, binding, 0, sum.by_trip, scope->run_count,
                                      part.device_size);
}

xlagpu_error *xlagpu_decode_dynamic_slice(const xlagpu_scope *scope,
                                          const Xlagpu__DynamicSliceThunk *proto) {
  size_t count = proto->n_arguments;
  if (proto->n_offsets != count || proto->n_orig_shapes != count ||
      proto->n_sliced_shapes != count) {
    return XLAGPU_INVALID("its lists differ in length");
  }
  xlagpu_slice *bindings = XLAGPU_ARENA_NEW(&scope->loader->scratch, xlagpu_slice, count);
  if (!bindings) return xlagpu_error_out_of_memory();
  for (size_t i = 0; i < count; i++) {
    bindings[i].allocation = XLAGPU_NO_INDEX;
    if (!proto->arguments[i]->slice) continue;
    XLAGPU_RETURN_IF_ERROR(xlagpu_slice_resolve(scope, proto->arguments[i]->slice, &bindings[i]));
    if (!proto->offsets[i]->offsets) continue;
    XLAGPU_RETURN_IF_ERROR(bind_starts(scope, proto, i, &bindings[i]));
  }
  return decode_bound(scope, bindings, count, proto->embedded_thunk);
}
