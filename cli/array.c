#include "array.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

host_array host_array_allocate(const xlagpu_array_info *info) {
  host_array array = {.info = info, .owner = storage_allocate(info->host_size)};
  array.data = array.owner.bytes;
  array.dimensions = allocate(info->rank, sizeof(int64_t));
  for (size_t i = 0; i < info->rank; i++) array.dimensions[i] = info->dimensions[i];
  return array;
}

size_t host_array_element_count(const host_array *array) {
  size_t count = 1;
  for (size_t i = 0; i < array->info->rank; i++) count *= array->dimensions[i];
  return count;
}

size_t host_array_size(const host_array *array) {
  return host_array_element_count(array) * xlagpu_type_size(array->info->type);
}

xlagpu_input host_array_as_input(const host_array *array) {
  return (xlagpu_input){array->data, host_array_size(array), array->dimensions};
}

void host_arrays_destroy(host_array *arrays, size_t count) {
  for (size_t i = 0; arrays && i < count; i++) {
    free(arrays[i].dimensions);
    storage_release(&arrays[i].owner);
  }
  free(arrays);
}

array_list signature_inputs(const xlagpu_signature *signature) {
  return (array_list){"input", signature->inputs, signature->input_count};
}

array_list signature_outputs(const xlagpu_signature *signature) {
  return (array_list){"output", signature->outputs, signature->output_count};
}

void phrase_append(phrase *words, const char *format, ...) {
  size_t length = strlen(words->text);
  size_t room = sizeof words->text - length;
  va_list arguments;
  va_start(arguments, format);
  size_t wanted = vsnprintf(words->text + length, room, format, arguments);
  va_end(arguments);
  if (wanted >= room) memcpy(words->text + sizeof words->text - sizeof "...", "...", sizeof "...");
}

phrase describe_array(const array_list *list, size_t index) {
  phrase words = {0};
  phrase_append(&words, "%s %zu", list->role, index);
  if (*list->infos[index].name) phrase_append(&words, " (%s)", list->infos[index].name);
  return words;
}

phrase describe_shape(const char *type_name, size_t rank, const int64_t *dimensions,
                      const bool *is_dynamic) {
  phrase words = {0};
  phrase_append(&words, "%s[", type_name);
  for (size_t i = 0; i < rank; i++) {
    const char *bound = is_dynamic && is_dynamic[i] ? "<=" : "";
    phrase_append(&words, "%s%s%" PRId64, i ? "," : "", bound, dimensions[i]);
  }
  phrase_append(&words, "]");
  return words;
}

phrase describe_declared_shape(const xlagpu_array_info *info) {
  return describe_shape(xlagpu_type_name(info->type), info->rank, info->dimensions,
                        info->is_dynamic);
}

phrase describe_actual_shape(const host_array *array) {
  const xlagpu_array_info *info = array->info;
  return describe_shape(xlagpu_type_name(info->type), info->rank, array->dimensions, NULL);
}

phrase describe_position(const host_array *array, size_t index) {
  size_t rank = array->info->rank;
  int64_t *position = allocate(rank, sizeof *position);
  for (size_t i = rank; i--;) {
    position[i] = index % array->dimensions[i];
    index /= array->dimensions[i];
  }
  phrase words = describe_shape("", rank, position, NULL);
  free(position);
  return words;
}
