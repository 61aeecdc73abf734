#include <stdlib.h>
#include <string.h>

#include "tests/emulator/support.h"

TestSuite(kernel, .init = start);

Test(kernel, test_kernels_pass_ptxas) {
#ifdef PTXAS
  cr_expect_eq(system(PTXAS " -arch=sm_90 -c -o /dev/null " KERNELS_PATH), 0);
#else
  cr_skip_test("ptxas is not installed");
#endif
}

Test(kernel, bad_images_are_refused) {
  CUmodule module = NULL;
  FAILS(cuModuleLoadData(&module, "\177ELF"), NO_BINARY_FOR_GPU, "cubin");
  FAILS(cuModuleLoadData(&module, "text"), INVALID_IMAGE, ".version");
  FAILS(cuModuleLoadData(&module, ".version 8.7\n.target sm_120\n.address_size 64\n"), INVALID_PTX,
        "sm_120");
  char log[512] = "";
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void *values[] = {log, (void *)sizeof log};
  const char *text = ".version 8.0\n.target sm_90\n.address_size 64\n.entry k() {\nfrobnicate;\n}";
  FAILS(cuModuleLoadDataEx(&module, text, 2, options, values), INVALID_PTX, "frobnicate");
  cr_expect(strstr(log, "frobnicate") && (size_t)values[1] == strlen(log));
  cr_expect_eq(xlagpu_emulator_live_objects(), 1);
}

Test(kernel, reads_a_module_variable_through_packed_arguments) {
  CUdeviceptr packed[2] = {new_word(0)};
  size_t size = 8;
  void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   NULL};
  CUfunction function = test_kernel("increment");
  OK(cuModuleGetGlobal_v2(&packed[1], NULL, test_module(), "answer"));
  INVALID(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, main_stream, NULL, extra), "16 bytes");
  INVALID(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, main_stream, NULL, NULL), "2 parameters");
  size = 16;
  OK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, main_stream, NULL, extra));
  packed[1] = 0;
  cr_expect_eq(read_word(packed[0]), 43);
}

static CUresult launch_shape(const char *name, unsigned rows, unsigned threads, unsigned shared,
                             unsigned cluster_rows) {
  CUlaunchAttribute cluster = {CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                               {.clusterDim = {1, cluster_rows, 1}}};
  const CUlaunchConfig config = {1, rows, 1, threads, 1, 1, shared, NULL, &cluster, !!cluster_rows};
  return cuLaunchKernelEx(&config, test_kernel(name), NULL, NULL);
}

Test(kernel, shapes_are_checked) {
  const char *small = "at_most_64_threads";
  INVALID(launch_shape(small, 0, 1, 0, 0), "grid");
  INVALID(launch_shape(small, 65536, 1, 0, 0), "grid");
  INVALID(launch_shape(small, 1, 1025, 0, 0), "too large");
  INVALID(launch_shape(small, 1, 65, 0, 0), ".maxntid");
  INVALID(launch_shape("exactly_64_threads", 1, 32, 0, 0), ".reqntid");
  INVALID(launch_shape(small, 1, 1, 49153, 0), "dynamic shared");
  const CUfunction_attribute opt_in = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  INVALID(cuFuncSetAttribute(test_kernel(small), opt_in, 232449), "232448");
  OK(cuFuncSetAttribute(test_kernel(small), opt_in, 232448));
  OK(launch_shape(small, 1, 64, 232448, 0));
  FAILS(launch_shape("clustered", 4, 1, 0, 0), INVALID_CLUSTER_SIZE, ".explicitcluster");
  FAILS(launch_shape("clustered", 4, 1, 0, 3), INVALID_CLUSTER_SIZE, "divide");
  FAILS(launch_shape("clustered", 16, 1, 0, 16), INVALID_CLUSTER_SIZE, "NON_PORTABLE");
  OK(launch_shape("clustered", 4, 1, 0, 2));
  OK(cuCtxSynchronize());
}

Test(kernel, an_out_of_bounds_store_is_caught_and_sticks) {
  CUdeviceptr word = new_word(0);
  launch("increment", main_stream, word + 4, word, false);
  enqueue_letter(main_stream, 'a');
  FAILS(cuStreamSynchronize(main_stream), ILLEGAL_ADDRESS, "st.global");
  FAILS(cuMemAlloc_v2(&word, 4), ILLEGAL_ADDRESS, "increment");
  cr_expect_str_empty(trace);
}

Test(kernel, an_uninitialised_read_is_caught_through_a_copy) {
  xlagpu_emulator_check_initialisation(true);
  CUdeviceptr word = new_word(0), fresh = 0;
  OK(cuMemAlloc_v2(&fresh, 4));
  launch("increment", main_stream, word, word, false);
  cr_expect_eq(read_word(word), 1);
  OK(cuMemcpyDtoDAsync_v2(word, fresh, 4, main_stream));
  launch("increment", main_stream, word, word, false);
  FAILS(cuStreamSynchronize(main_stream), LAUNCH_FAILED, "ld.global");
}

Test(kernel, unloading_under_a_queued_launch_faults) {
  OK(launch_shape("exactly_64_threads", 1, 64, 0, 0));
  OK(cuModuleUnload(test_module()));
  FAILS(cuCtxSynchronize(), LAUNCH_FAILED, "unloaded");
}

Test(kernel, a_programmatic_launch_runs_early_unless_it_waits) {
  const CUgraphEdgeData edge = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  for (int waits = 0; waits < 2; waits++) {
    const char *second = waits ? "wait_and_increment" : "increment";
    const CUdeviceptr middle = new_word(0), last = new_word(0);
    launch("increment", main_stream, middle, middle, false);
    launch(second, main_stream, last, middle, true);
    cr_expect_eq(read_word(last), 1 + waits);

    CUgraph graph = new_graph();
    CUgraphNode first = add_node(graph, NULL, kernel_node("increment", middle, middle)),
                node = NULL;
    INVALID(cuGraphAddNode_v2(&node, graph, &first, &edge, 1, fill_node(last, 0)), "two kernel");
    OK(cuGraphAddNode_v2(&node, graph, &first, &edge, 1, kernel_node(second, last, middle)));
    run_graph(graph);
    cr_expect_eq(read_word(last), 2 + waits);
    cr_expect_eq(read_word(middle), 2);
  }
}
