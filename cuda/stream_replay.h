/* Runs a plan step by step on a stream. The host decides loops and conditionals, so it waits for
 * the stream at each one that has no trip count. */
#ifndef XLAGPU_CUDA_STREAM_REPLAY_H
#define XLAGPU_CUDA_STREAM_REPLAY_H

#include "cuda/driver.h"
#include "runtime/call.h"

XLAGPU_CHECKED xlagpu_error *xlagpu_stream_replay_prepare(xlagpu_call *call);
void xlagpu_stream_replay_release(xlagpu_call *call);
XLAGPU_CHECKED xlagpu_error *xlagpu_stream_replay_enqueue(xlagpu_call *call, CUstream stream);

#endif
