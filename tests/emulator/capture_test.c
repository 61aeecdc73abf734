#include "tests/emulator/support.h"

static CUstream side;
static CUevent event;
static CUgraph graph;

static void start_with_side_stream(void) {
  start();
  side = new_stream(0);
  event = new_event();
}

TestSuite(capture, .init = start_with_side_stream);

static void begin(CUstream stream) {
  OK(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
}

static CUresult follow(CUstream waiter, CUstream leader) {
  OK(cuEventRecord(event, leader));
  return cuStreamWaitEvent(waiter, event, 0);
}

/* Ends the broken capture and begins the next. */
static void expect_invalidated(void) {
  FAILS(cuStreamEndCapture(main_stream, &graph), STREAM_CAPTURE_INVALIDATED, "earlier error");
  cr_expect_null(graph);
  begin(main_stream);
}

Test(capture, records_forks_and_joins_without_running) {
  begin(main_stream);
  enqueue_letter(main_stream, 'a');
  OK(follow(side, main_stream));
  enqueue_letter(side, 'b');
  OK(follow(main_stream, side));
  enqueue_letter(main_stream, 'c');
  OK(cuStreamEndCapture(main_stream, &graph));
  OK(cuCtxSynchronize());
  cr_expect_str_empty(trace);
  run_graph(graph);
  run_graph(graph);
  cr_expect_str_eq(trace, "abcabc");
}

Test(capture, extends_an_existing_graph) {
  const CUdeviceptr word = new_word(0);
  graph = new_graph();
  CUgraphNode first = add_node(graph, NULL, fill_node(word, 1));
  OK(cuStreamBeginCaptureToGraph(side, graph, &first, NULL, 1, CU_STREAM_CAPTURE_MODE_RELAXED));
  OK(cuMemsetD32Async(word, 2, 1, side));
  CUdeviceptr allowed = 0;
  OK(cuMemAlloc_v2(&allowed, 4));
  FAILS(cuGraphDestroy(graph), ILLEGAL_STATE, "being captured");
  OK(cuStreamEndCapture(side, &graph));
  run_graph(graph);
  cr_expect_eq(read_word(word), 2);
}

Test(capture, illegal_calls_invalidate_it) {
  CUdeviceptr address = 0;
  CUgraphExec exec = instantiate(new_graph());
  begin(main_stream);
  FAILS(cuStreamSynchronize(main_stream), STREAM_CAPTURE_UNSUPPORTED, "being captured");
  expect_invalidated();
  FAILS(cuCtxSynchronize(), STREAM_CAPTURE_UNSUPPORTED, "cuCtxSynchronize");
  expect_invalidated();
  FAILS(cuMemAlloc_v2(&address, 4), STREAM_CAPTURE_UNSUPPORTED, "not relaxed");
  expect_invalidated();
  FAILS(cuGraphLaunch(exec, main_stream), STREAM_CAPTURE_UNSUPPORTED, "cuGraphLaunch");
  expect_invalidated();
  FAILS(follow(main_stream, side), STREAM_CAPTURE_ISOLATION, "outside");
  expect_invalidated();
  OK(follow(side, main_stream));
  FAILS(cuEventQuery(event), CAPTURED_EVENT, "in a capture");
  expect_invalidated();
  OK(follow(side, main_stream));
  FAILS(cuEventRecord(event, NULL), STREAM_CAPTURE_IMPLICIT, "legacy");
  expect_invalidated();
  OK(follow(side, main_stream));
  FAILS(cuStreamEndCapture(side, &graph), STREAM_CAPTURE_UNMATCHED, "began it");
  expect_invalidated();
  begin(side);
  FAILS(follow(side, main_stream), STREAM_CAPTURE_MERGE, "another capture");
  expect_invalidated();
}

Test(capture, a_fork_must_be_joined) {
  const size_t live = xlagpu_emulator_live_objects();
  begin(main_stream);
  OK(follow(side, main_stream));
  enqueue_letter(side, 'a');
  FAILS(cuStreamEndCapture(main_stream, &graph), STREAM_CAPTURE_UNJOINED, "forked");
  cr_expect_eq(xlagpu_emulator_live_objects(), live);
}
