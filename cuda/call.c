#include "cuda/call.h"

#include "cuda/graph_cache.h"
#include "cuda/program.h"
#include "cuda/stream_replay.h"

static bool launches_graphs(const xlagpu_call *call) {
  return ((const xlagpu_cuda_program *)call->program->backend)->launches_graphs;
}

xlagpu_error *xlagpu_cuda_call_prepare(xlagpu_call *call) {
  return launches_graphs(call) ? xlagpu_graph_cache_prepare(call)
                               : xlagpu_stream_replay_prepare(call);
}

void xlagpu_cuda_call_release(xlagpu_call *call) {
  /* The streams that it ran on may be gone, and a graph launch leaves no event to wait for. */
  xlagpu_cuda_driver_of(call->program->device)->cuCtxSynchronize();
  if (launches_graphs(call)) {
    xlagpu_graph_cache_release(call);
  } else {
    xlagpu_stream_replay_release(call);
  }
}

xlagpu_error *xlagpu_cuda_call_enqueue(xlagpu_call *call, void *stream) {
  return launches_graphs(call) ? xlagpu_graph_cache_enqueue(call, stream)
                               : xlagpu_stream_replay_enqueue(call, stream);
}
