/* These thunks run others on slices of their buffers. The others index a table of those slices as
 * if it were the allocations, so binding that table turns them into plain thunks. */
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

static xlagpu_error *bind_starts(const xlagpu_scope *scope, const Xlagpu__Starts *starts,
                                 const Xlagpu__Shape *whole_shape, const Xlagpu__Shape *part_shape,
                                 xlagpu_slice *binding) {
  xlagpu_loader *loader = scope->loader;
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
  int64_t offset = 0, stride = whole.device_bits / 8;
  for (size_t i = 0; i < whole.rank; i++) {
    int64_t dimension = whole.minor_to_major[i];
    int64_t room = whole.dimensions[dimension] - part.dimensions[dimension];
    if (room < 0) return XLAGPU_INVALID("a slice is larger than its array");
    const Xlagpu__Start *start = starts->offsets[dimension];
    if (start->kind_case == XLAGPU__START__KIND_CONST_OFFSET) {
      offset += stride * xlagpu_clamp(start->const_offset, room);
    } else if (room) {
      XLAGPU_RETURN_IF_ERROR(xlagpu_refuse(
          &loader->refusals, "dynamic_slice_thunk with offsets that the run computes"));
    }
    stride *= whole.dimensions[dimension];
  }
  return xlagpu_slice_narrow(binding, offset, part.device_size);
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
    XLAGPU_RETURN_IF_ERROR(bind_starts(scope, proto->offsets[i]->offsets,
                                       proto->orig_shapes[i]->shape, proto->sliced_shapes[i]->shape,
                                       &bindings[i]));
  }
  return decode_bound(scope, bindings, count, proto->embedded_thunk);
}
