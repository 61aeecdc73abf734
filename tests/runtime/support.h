/* Runs fixtures on the emulator through the public API. */
#ifndef TESTS_RUNTIME_SUPPORT_H
#define TESTS_RUNTIME_SUPPORT_H

#include <criterion/criterion.h>

#include "base/arena.h"
#include "emulator/control.h"
#include "xlagpu/xlagpu.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

#define assert_ok(call)                                                        \
  do {                                                                         \
    xlagpu_error *error_ = (call);                                             \
    if (error_) cr_assert_fail("%s: %s", #call, xlagpu_error_message(error_)); \
  } while (0)

/* Takes the error, and checks its status and that its message holds `text`. */
void assert_error(xlagpu_error *error, xlagpu_status status, const char *text);

typedef enum mode { GRAPH, STREAM, FUSED, GRAPH_OF_IF_NODES, OLD_DRIVER } mode;

typedef struct session {
  xlagpu_arena arena;
  const xlagpu_signature *signature;
  xlagpu_executable *executable;
  xlagpu_device *device;
  xlagpu_program *program;
  xlagpu_call *call;
  xlagpu_input *inputs;   /* From the fixture's files. */
  xlagpu_input *expected; /* Likewise, where it has them. */
  xlagpu_output *outputs;
  xlagpu_buffer *input_buffers, *output_buffers;
} session;

/* The emulator, unless XLAGPU_TEST_DRIVER names another driver. */
const char *test_driver(void);

/* The driver's version is fixed for the process by the first device. */
xlagpu_device *open_test_device(mode how);
xlagpu_program *create_program(xlagpu_device *device, const xlagpu_executable *executable,
                               mode how);

/* Reads FOLDER/TARGET/exec.pb, FOLDER/inputs and FOLDER/expected, and touches no device. */
session load_case(const char *folder, const char *target);
session load_fixture(const char *name);
void start_session(session *run, mode how);
session open_fixture(const char *name, mode how);
session open_with_defaults(const char *name);
/* Also checks that nothing is left on the device. */
void close_session(session *run);

XLAGPU_CHECKED xlagpu_error *run_on_host(session *run);
bool outputs_are_expected(const session *run);

/* Gives every array a new device buffer, and uploads the inputs. */
void bind_new_buffers(session *run);
XLAGPU_CHECKED xlagpu_error *enqueue(session *run, void *stream);
void download_outputs(session *run, void *stream);

/* xorshift, for seeded property tests. */
static inline uint32_t random_below(uint64_t *state, uint32_t bound) {
  *state ^= *state << 13;
  *state ^= *state >> 7;
  *state ^= *state << 17;
  return (uint32_t)(*state >> 24) % bound;
}

#endif
