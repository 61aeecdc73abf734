/* Builds executables from small kernels, and checks what fusion makes of them. */
#ifndef TESTS_FUSION_KIT_H
#define TESTS_FUSION_KIT_H

#include "cuda/fusion/fusion.h"
#include "tests/runtime/random_programs.h"
#include "tests/runtime/support.h"

enum { A, B, C, TEMPORARY, WORDS = STATE_SIZE / 4, KERNEL_LIMIT = 512 };

/* One executable in the making. Every kernel has a module of its own. */
extern struct kit {
  xlagpu_arena arena;
  uint32_t kernel_count;
  xlagpu_module modules[KERNEL_LIMIT];
  xlagpu_kernel kernels[KERNEL_LIMIT];
  const char *header; /* Of the next modules, in place of that for sm_80. */
  /* From the last check. */
  char *ptx;
  xlagpu_fusion fusion;
  xlagpu_launch_thunk first_fused;
} kit;

/* Kernels are all called `step`. Their bodies start with these registers set:
 *   %t, %n   the thread's index in its block, and the block's size
 *   %i       its index in the grid
 *   %count   the words in `out`, and %inside: whether %i is below that
 *   %in, %out, and %from, %to: the addresses of word %i there
 * %x, %y, %p, %q, %f and %a are free. */
typedef struct source {
  const char *body, *module, *bounds;
} source;

extern const source mix, rotate, reverse, reverse_dynamic, swap_pairs, count_down;

uint32_t add_kernel(source text);
xlagpu_thunk launch_kernel(uint32_t kernel, uint32_t blocks, uint32_t threads, xlagpu_slice in,
                           xlagpu_slice out);

static inline xlagpu_slice words(uint32_t allocation, uint64_t first, uint64_t count) {
  return (xlagpu_slice){allocation, 4 * first, 4 * count, NULL};
}

static inline xlagpu_thunk launch(source text, uint32_t blocks, uint32_t threads, uint32_t in,
                                  uint32_t out) {
  return launch_kernel(add_kernel(text), blocks, threads, words(in, 0, WORDS),
                       words(out, 0, WORDS));
}

static inline xlagpu_thunk copy(xlagpu_slice from, xlagpu_slice to) {
  return (xlagpu_thunk){XLAGPU_THUNK_COPY, "", .copy = {from, to}};
}

static inline xlagpu_thunk fill(xlagpu_slice to, uint32_t pattern) {
  return (xlagpu_thunk){XLAGPU_THUNK_FILL, "", .fill = {to, pattern}};
}

static inline xlagpu_thunk repeat(uint64_t trips, xlagpu_sequence body) {
  return (xlagpu_thunk){XLAGPU_THUNK_WHILE, "", .loop = {true, trips, .body = body}};
}

xlagpu_sequence keep_steps(const xlagpu_thunk *steps, size_t count);
#define STEPS(...) keep_steps((xlagpu_thunk[]){__VA_ARGS__}, COUNT(((xlagpu_thunk[]){__VA_ARGS__})))

/* The fused plan in short: F is a fused kernel, k another, c a copy, fill or seed. Loops read
 * while(condition|body), and conditionals if(branch|branch). It also sets the kit's last fields. */
const char *describe_fusion(const xlagpu_program *program);
/* For sm_80, if the module's target allows, and sm_90. Does nothing without ptxas. */
void check_with_ptxas(void);

/* Checks that the stream, the graph and the fused graph agree, and describes the last. */
const char *check_steps(xlagpu_sequence steps);

#define assert_fuses_as(expected, ...)                        \
  do {                                                        \
    const char *actual_ = check_steps(STEPS(__VA_ARGS__));    \
    cr_assert_str_eq(actual_, expected, "it is %s", actual_); \
    check_with_ptxas();                                       \
  } while (0)

#endif
