/* Runs an executable of a * x + y:  saxpy tests/fixtures/saxpy/exec.pb [emulator] */
#include <stdio.h>
#include <xlagpu/xlagpu.h>

int main(int argc, char **argv) {
  float a = 2, x[8] = {0, 1, 2, 3, 4, 5, 6, 7}, y[8] = {1, 1, 1, 1, 1, 1, 1, 1}, result[8];
  xlagpu_input inputs[] = {{&a, sizeof a, NULL}, {x, sizeof x, NULL}, {y, sizeof y, NULL}};
  xlagpu_output outputs[] = {{result, sizeof result, NULL}};
  xlagpu_device_options options = {.driver = argc > 2 ? XLAGPU_EMULATOR : NULL};

  xlagpu_executable *executable = NULL; /* The decoded file. */
  xlagpu_device *device = NULL;         /* GPU 0, or the emulator. */
  xlagpu_program *program = NULL;       /* Kernels and constants, on the device. */
  xlagpu_call *call = NULL;             /* Scratch memory: make one for each thread. */

  xlagpu_error *error = xlagpu_executable_load_file(argv[1], NULL, &executable);
  if (!error) error = xlagpu_device_open(&options, &device);
  if (!error) error = xlagpu_program_create(device, executable, NULL, &program);
  if (!error) error = xlagpu_call_create(program, &call);
  if (!error) error = xlagpu_call_run(call, inputs, 3, outputs, 1); /* As often as you like. */

  int status = error != NULL;
  if (error) {
    fprintf(stderr, "%s\n", xlagpu_error_message(error));
  } else {
    printf("%s:", xlagpu_executable_signature(executable)->name);
    for (int i = 0; i < 8; i++) printf(" %g", result[i]);
    printf("\n");
  }

  xlagpu_error_destroy(error);
  xlagpu_call_destroy(call);
  xlagpu_program_destroy(program);
  xlagpu_device_destroy(device);
  xlagpu_executable_destroy(executable);
  return status;
}
