#include "tests/fusion/kit.h"

#include <stdio.h>
#include <string.h>

#include "cuda/control_kernels.h"
#include "cuda/program.h"

struct kit kit;

const source mix = {.body =
                        "@!%inside ret; ld.global.u32 %x, [%from]; ld.global.u32 %y, [%to];"
                        "mad.lo.u32 %y, %y, 3, %x; add.u32 %y, %y, %i; st.global.u32 [%to], %y;"};

/* Each thread reads what a distant one wrote in the step before. */
const source rotate = {
    .body =
        "@!%inside ret; add.u32 %x, %i, 37; rem.u32 %x, %x, %count; mad.wide.u32 %a, %x, 4, %in;"
        "ld.global.nc.u32 %x, [%a]; mad.lo.u32 %x, %x, 5, %i; st.global.u32 [%to], %x;"};

#define REVERSE_THROUGH_TILE                                                                     \
  "mov.u32 %x, %i; @%inside ld.global.u32 %x, [%from];"                                          \
  "mov.u32 %y, tile; mad.lo.u32 %y, %t, 4, %y; st.shared.u32 [%y], %x; bar.sync 0;"              \
  "sub.u32 %y, %n, %t; mov.u64 %a, tile; mad.wide.u32 %a, %y, 4, %a; ld.shared.u32 %y, [%a+-4];" \
  "mad.lo.u32 %x, %y, 7, %x;"

const source reverse = {.body = ".shared .align 4 .b8 tile[4096];" REVERSE_THROUGH_TILE
                                "@%inside st.global.u32 [%to], %x;"};

/* With static shared memory too, and a second barrier number. */
const source reverse_dynamic = {
    .body =
        ".shared .align 4 .b8 first[8]; setp.eq.u32 %p, %t, 0; @%p st.shared.u32 [first+4], %i;"
        "bar.sync 3;" REVERSE_THROUGH_TILE
        "ld.shared.u32 %y, [first+4]; add.u32 %x, %x, %y; @%inside st.global.u32 [%to], %x;",
    .module = ".extern .shared .align 16 .b8 tile[];"};

const source swap_pairs = {
    .body =
        "mov.u32 %x, %i; @%inside ld.global.u32 %x, [%from]; shfl.sync.bfly.b32 %y, %x, 1, 31, -1;"
        "mad.lo.u32 %x, %y, 9, %x; @%inside st.global.u32 [%to], %x;"};

/* Takes 1 from *in, and sets *out to whether any is left. */
const source count_down = {
    .body =
        "ld.global.u32 %x, [%in]; sub.u32 %x, %x, 1; st.global.u32 [%in], %x;"
        "min.u32 %x, %x, 1; st.global.u32 [%out], %x;"};

static const char frame[] =
    "%s\n.address_size 64\n%s\n"
    ".visible .entry step(.param .u64 in, .param .u32 count, .param .u64 out) %s {\n"
    ".reg .pred %%inside, %%p, %%q; .reg .b32 %%t, %%n, %%i, %%count, %%x, %%y; .reg .f32 %%f;\n"
    ".reg .b64 %%in, %%out, %%from, %%to, %%a;\n"
    "ld.param.u64 %%in, [in]; ld.param.u64 %%out, [out]; ld.param.u32 %%count, [count];\n"
    "mov.u32 %%t, %%tid.x; mov.u32 %%n, %%ntid.x; mov.u32 %%i, %%ctaid.x;\n"
    "mad.lo.u32 %%i, %%i, %%n, %%t; setp.lt.u32 %%inside, %%i, %%count;\n"
    "mad.wide.u32 %%from, %%i, 4, %%in; mad.wide.u32 %%to, %%i, 4, %%out;\n"
    "%s\nret;\n}\n";

uint32_t add_kernel(source text) {
  const char *header = kit.header ? kit.header : ".version 8.0\n.target sm_80";
  size_t size = sizeof frame + strlen(text.body) + 1024;
  char *ptx = XLAGPU_ARENA_NEW(&kit.arena, char, size);
  cr_assert_lt(snprintf(ptx, size, frame, header, text.module ? text.module : "",
                        text.bounds ? text.bounds : "", text.body),
               size);
  cr_assert_lt(kit.kernel_count, KERNEL_LIMIT);
  kit.modules[kit.kernel_count] = (xlagpu_module){.ptx = ptx};
  kit.kernels[kit.kernel_count] = (xlagpu_kernel){kit.kernel_count, "step"};
  return kit.kernel_count++;
}

xlagpu_thunk launch_kernel(uint32_t kernel, uint32_t blocks, uint32_t threads, xlagpu_slice in,
                           xlagpu_slice out) {
  static const uint32_t offsets[] = {0, 8, 16};
  static const xlagpu_relocation relocations[] = {{0, 0}, {1, 16}};
  const char *ptx = kit.modules[kit.kernels[kernel].module].ptx;
  uint64_t parameters[] = {0, out.size / 4, 0};
  xlagpu_kernel_buffer buffers[] = {{in, strstr(ptx, count_down.body), false}, {out, true, false}};
  xlagpu_thunk thunk = {XLAGPU_THUNK_LAUNCH, "",
                        .launch = {kernel, {blocks, 1, 1}, {threads, 1, 1}, .buffer_count = 2}};
  thunk.launch.shared_bytes = strstr(ptx, ".extern .shared") ? 4 * threads : 0;
  thunk.launch.buffers = xlagpu_arena_copy(&kit.arena, buffers, sizeof buffers);
  thunk.launch.parameter_count = COUNT(offsets);
  thunk.launch.parameter_offsets = offsets;
  thunk.launch.parameter_size = sizeof parameters;
  thunk.launch.parameter_bytes = xlagpu_arena_copy(&kit.arena, parameters, sizeof parameters);
  thunk.launch.relocation_count = COUNT(relocations);
  thunk.launch.relocations = relocations;
  return thunk;
}

xlagpu_sequence keep_steps(const xlagpu_thunk *steps, size_t count) {
  return (xlagpu_sequence){count, xlagpu_arena_copy(&kit.arena, steps, count * sizeof *steps)};
}

static void describe(FILE *out, xlagpu_sequence steps, uint32_t first_fused) {
  for (const xlagpu_thunk *step = steps.thunks; step && step < steps.thunks + steps.count; step++) {
    if (step->kind == XLAGPU_THUNK_LAUNCH) {
      fputc(step->launch.kernel >= first_fused ? 'F' : 'k', out);
      if (step->launch.kernel == first_fused) kit.first_fused = step->launch;
    } else if (step->kind == XLAGPU_THUNK_WHILE) {
      fputs("while(", out);
      describe(out, step->loop.condition, first_fused);
      fputc('|', out);
      describe(out, step->loop.body, first_fused);
      fputc(')', out);
    } else if (step->kind == XLAGPU_THUNK_CONDITIONAL) {
      for (uint32_t i = 0; i < step->conditional.branch_count; i++) {
        fputs(i ? "|" : "if(", out);
        describe(out, step->conditional.branches[i], first_fused);
      }
      fputc(')', out);
    } else {
      fputc('c', out);
    }
  }
}

const char *describe_fusion(const xlagpu_program *program) {
  static char text[4096];
  const xlagpu_cuda_program *cuda = program->backend;
  kit.fusion = cuda->fused.fusion;
  kit.first_fused = (xlagpu_launch_thunk){0};
  const char *ptx = kit.fusion.ptx;
  kit.ptx = ptx ? xlagpu_arena_copy(&kit.arena, ptx, strlen(ptx)) : NULL;
  FILE *out = fmemopen(text, sizeof text, "w");
  *text = 0;
  describe(out, ptx ? kit.fusion.steps : cuda->plan.steps,
           ptx ? program->executable->kernel_count + XLAGPU_CONTROL_KERNEL_COUNT : XLAGPU_NO_INDEX);
  fclose(out);
  kit.first_fused.buffers =
      xlagpu_arena_copy(&kit.arena, kit.first_fused.buffers,
                        kit.first_fused.buffer_count * sizeof *kit.first_fused.buffers);
  return text;
}

void check_with_ptxas(void) {
#ifdef PTXAS
  static const char *const commands[] = {PTXAS " -Werror -o /dev/null -arch sm_90 -",
                                         PTXAS " -Werror -o /dev/null -arch sm_80 -"};
  for (int i = 0; kit.ptx && i < (strstr(kit.ptx, ".target sm_90") ? 1 : 2); i++) {
    FILE *input = popen(commands[i], "w");
    cr_assert(input && fputs(kit.ptx, input) >= 0);
    cr_assert_eq(pclose(input), 0, "%s", kit.ptx);
  }
#endif
}

/* Runs twice, the second time on its own results. */
static void run(xlagpu_program *program, random_state state) {
  xlagpu_input inputs[STATE_COUNT];
  xlagpu_output outputs[STATE_COUNT];
  uint64_t random = 1234567;
  for (int i = 0; i < STATE_COUNT * STATE_SIZE; i++) {
    state[i / STATE_SIZE][i % STATE_SIZE] = random_below(&random, 256);
    inputs[i % STATE_COUNT] = (xlagpu_input){state[i % STATE_COUNT], STATE_SIZE, NULL};
    outputs[i % STATE_COUNT] = (xlagpu_output){state[i % STATE_COUNT], STATE_SIZE, NULL};
  }
  xlagpu_call *call = NULL;
  assert_ok(xlagpu_call_create(program, &call));
  for (uint64_t round = 1; round <= 2; round++) {
    static uint64_t order;
    xlagpu_emulator_set_seed(order++);
    xlagpu_call_set_seed(call, random * round);
    assert_ok(xlagpu_call_run(call, inputs, STATE_COUNT, outputs, STATE_COUNT));
  }
  xlagpu_call_destroy(call);
}

const char *check_steps(xlagpu_sequence steps) {
  xlagpu_executable executable = *draw_executable(&kit.arena, 0); /* For its arrays. */
  xlagpu_array_info arrays[STATE_COUNT];
  for (int i = 0; i < STATE_COUNT; i++) {
    arrays[i] = executable.signature.inputs[i];
    arrays[i].alias = XLAGPU_ALIAS_MUST; /* So that the plan gains no copies. */
  }
  executable.signature.inputs = executable.signature.outputs = arrays;
  executable.requirements.compute_capability = 80;
  executable.module_count = executable.kernel_count = kit.kernel_count;
  executable.modules = kit.modules;
  executable.kernels = kit.kernels;
  executable.thunks = steps;
  xlagpu_device *device = open_test_device(FUSED);
  static const mode modes[] = {STREAM, GRAPH, FUSED};
  random_state results[COUNT(modes)];
  const char *description = NULL;
  for (size_t i = 0; i < COUNT(modes); i++) {
    xlagpu_program *program = create_program(device, &executable, modes[i]);
    description = describe_fusion(program);
    run(program, results[i]);
    cr_assert_arr_eq(results[i], results[0], sizeof *results, "%s differs", description);
    xlagpu_program_destroy(program);
  }
  xlagpu_device_destroy(device);
  return description;
}
