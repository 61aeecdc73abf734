#include "cuda/arguments.h"

#include "base/error.h"

xlagpu_error *xlagpu_arguments_allocate(xlagpu_arguments *arguments, xlagpu_arena *arena,
                                        uint32_t count, uint32_t size) {
  arguments->bytes = XLAGPU_ARENA_NEW(arena, uint8_t, size);
  arguments->pointers = XLAGPU_ARENA_NEW(arena, void *, count);
  return arguments->bytes && arguments->pointers ? NULL : xlagpu_error_out_of_memory();
}

void xlagpu_arguments_fill(xlagpu_arguments arguments, const xlagpu_launch_thunk *launch,
                           const uint64_t *addresses) {
  if (!launch->parameter_count) return;
  memcpy(arguments.bytes, launch->parameter_bytes, launch->parameter_size);
  for (uint32_t i = 0; i < launch->parameter_count; i++) {
    arguments.pointers[i] = arguments.bytes + launch->parameter_offsets[i];
  }
  xlagpu_arguments_relocate(arguments, launch, addresses);
}
