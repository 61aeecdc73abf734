/* Cut and flipped files. Under the sanitizers these also show that loading is memory-safe. */
#include "tests/loader/support.h"

enum { CUTS = 150, FLIPS = 250 };

typedef struct outcome {
  size_t loaded, refused;
} outcome;

static unsigned short seed[3] = {1, 2, 3};

/* Loads from a block of the exact size, so that reading past it is seen. */
static void try_loading(xlagpu_span file, size_t flip_count, const char *ptx_directory,
                        outcome *tally) {
  uint8_t *bytes = malloc(file.size + !file.size);
  memcpy(bytes, file.data, file.size);
  for (size_t i = 0; i < flip_count && file.size; i++)
    bytes[nrand48(seed) % file.size] ^= 1 << nrand48(seed) % 8;
  xlagpu_load_options options = {ptx_directory, .inspect_only = flip_count > 1};
  xlagpu_executable *executable;
  xlagpu_error *error = xlagpu_executable_load_memory(bytes, file.size, &options, &executable);
  free(bytes);
  if (!error) check_invariants(executable);
  ++*(error ? &tally->refused : &tally->loaded);
  xlagpu_error_destroy(error);
  xlagpu_executable_destroy(executable);
}

static outcome cut(xlagpu_span file, size_t step) {
  outcome tally = {0};
  for (size_t size = 0; size < file.size; size += step)
    try_loading((xlagpu_span){file.data, size}, 0, NULL, &tally);
  return tally;
}

static outcome flip(xlagpu_span file, size_t flip_count, const char *ptx_directory) {
  outcome tally = {0};
  for (int i = 0; i < FLIPS; i++) try_loading(file, flip_count, ptx_directory, &tally);
  return tally;
}

Test(damage, a_checksummed_file_never_loads) {
  xlagpu_span bare = bare_fixture("saxpy");
  for (size_t i = 0; i < 4; i++) {
    xlagpu_span file = split_proto("\0sbz"[i], "xla.gpu.GpuExecutableProto", &bare, 1);
    cr_expect_eq(cut(file, 1 + file.size / CUTS).loaded, 0);
    cr_expect_eq(flip(file, 1, NULL).loaded, 0);
  }
}

Test(damage, a_bare_message_cut_anywhere_loses_no_thunks) {
  xlagpu_span file = bare_fixture("jax-0.9.2");
  cr_expect_eq(cut(file, 1).loaded, 0);
}

Test(damage, wrappers) {
  xlagpu_span saxpy = read_file("fixtures/saxpy/exec.pb");
  test_file members[] = {
      {"manifest.json", XLAGPU_SPAN("{\"format\": 1}")}, {"exec.pb", saxpy}, {0}};
  xlagpu_span files[] = {read_file("fixtures/containers/constants.pickle"),
                         read_file("fixtures/containers/constants-zlib-cache"),
                         read_file("fixtures/containers/constants-zstd-cache"),
                         read_file("fixtures/jax-0.12.2/exec.pb"),
                         zip_of(false, members),
                         zip_of(true, members)};
  for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
    cr_expect_eq(cut(files[i], 1 + files[i].size / CUTS).loaded, 0, "file %zu", i);
    cr_expect_gt(flip(files[i], 1, NULL).refused, FLIPS / 2, "file %zu", i);
  }
}

Test(damage, whatever_loads_keeps_the_invariants) {
  const char *const names[] = {"jax-0.9.2", "jax-0.10.1", "switch_in_scan", "layouts", "donation"};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    xlagpu_span file = bare_fixture(names[i]);
    outcome light = flip(file, 1, i ? text_of("fixtures/%s/exec.ptx", names[i]) : NULL),
            heavy = flip(file, 12, NULL);
    cr_expect(light.loaded && light.refused && heavy.refused, "%s", names[i]);
  }
}
