#include "cuda/call.h"

#include "cuda/device.h"
#include "cuda/graph.h"
#include "cuda/stream_replay.h"

xlagpu_error *xlagpu_cuda_call_prepare(xlagpu_call *call) {
  return call->program->uses_graphs ? xlagpu_graph_prepare(call)
                                    : xlagpu_stream_replay_prepare(call);
}

void xlagpu_cuda_call_release(xlagpu_call *call) {
  /* The streams that it ran on may be gone, and a graph launch leaves no event to wait for. */
  xlagpu_cuda_driver_of(call->program->device)->cuCtxSynchronize();
  if (call->program->uses_graphs) {
    xlagpu_graph_release(call);
  } else {
    xlagpu_stream_replay_release(call);
  }
}

xlagpu_error *xlagpu_cuda_call_enqueue(xlagpu_call *call, void *stream) {
  return call->program->uses_graphs ? xlagpu_graph_enqueue(call, stream)
                                    : xlagpu_stream_replay_enqueue(call, stream);
}
