/* The part of the PJRT C API's binary interface that the harness uses. No wheel of JAX ships its
 * header. PJRT only ever appends functions and fields, and a struct states how much of it exists.
 */
#ifndef BENCH_HARNESS_PJRT_H
#define BENCH_HARNESS_PJRT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct pjrt_header {
  size_t size;
  void *extensions;
} pjrt_header;

/* A function takes a struct of arguments and results, and returns NULL or an error. */
typedef struct pjrt_api {
  pjrt_header header, version_header;
  int major_version, minor_version;
  void *(*functions[])(void *);
} pjrt_api;

typedef enum pjrt_function {
  PJRT_ERROR_MESSAGE = 1,
  PJRT_PLUGIN_INITIALIZE = 3,
  PJRT_EVENT_DESTROY = 5,
  PJRT_EVENT_AWAIT = 8,
  PJRT_CLIENT_CREATE = 10,
  PJRT_CLIENT_ADDRESSABLE_DEVICES = 16,
  PJRT_CLIENT_BUFFER_FROM_HOST_BUFFER = 22,
  PJRT_LOADED_EXECUTABLE_EXECUTE = 55,
  PJRT_EXECUTABLE_DESERIALIZE_AND_LOAD = 56,
  PJRT_BUFFER_DESTROY = 58,
  PJRT_BUFFER_TO_HOST_BUFFER = 70,
} pjrt_function;

enum { PJRT_NAMED_BOOL = 4, PJRT_IMMUTABLE_UNTIL_TRANSFER_COMPLETES = 1 };

/* For the functions that take one object and nothing else. */
typedef struct pjrt_one_object {
  pjrt_header header;
  void *object;
} pjrt_one_object;

typedef struct pjrt_error_message {
  pjrt_header header;
  void *error;
  const char *text;
  size_t size;
} pjrt_error_message;

typedef struct pjrt_named_value {
  pjrt_header header;
  const char *name;
  size_t name_size;
  int type;
  _Alignas(8) bool value;
  size_t value_size;
} pjrt_named_value;

typedef struct pjrt_client_create {
  pjrt_header header;
  const pjrt_named_value *options;
  size_t option_count;
  void *unused_before[4];
  void *client;
  void *unused_after[2];
} pjrt_client_create;

typedef struct pjrt_addressable_devices {
  pjrt_header header;
  void *client;
  void *const *devices;
  size_t count;
} pjrt_addressable_devices;

typedef struct pjrt_deserialize_and_load {
  pjrt_header header;
  void *client;
  const char *bytes;
  size_t size;
  void *executable;
  const void *options;
  size_t options_size;
  void *unused;
} pjrt_deserialize_and_load;

typedef struct pjrt_buffer_from_host {
  pjrt_header header;
  void *client;
  const void *data;
  int type;
  const int64_t *dimensions;
  size_t rank;
  const int64_t *strides;
  size_t stride_count;
  int semantics;
  void *device, *memory, *layout;
  void *done_with_data, *buffer;
} pjrt_buffer_from_host;

typedef struct pjrt_buffer_to_host {
  pjrt_header header;
  void *buffer, *layout, *data;
  size_t size;
  void *done;
} pjrt_buffer_to_host;

/* Zeros ask for nothing, in every field that there is so far. */
typedef struct pjrt_execute_options {
  pjrt_header header;
  void *unused[32];
} pjrt_execute_options;

typedef struct pjrt_execute {
  pjrt_header header;
  void *executable;
  pjrt_execute_options *options;
  void ***inputs; /* By device, as are `outputs` and `done`. */
  size_t device_count, input_count;
  void ***outputs;
  void **done;
  void *device;
} pjrt_execute;

#endif
