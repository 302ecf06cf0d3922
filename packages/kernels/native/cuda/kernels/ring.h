// A ring of stages in shared memory, which one warp fills by asynchronous copies and the other warps drain.
#pragma once

#include "primitives.h"

namespace slipstream::cuda {

constexpr int kMaxStages = 16;

struct RingBarriers {
  uint64_t filled[kMaxStages];
  uint64_t drained[kMaxStages];

  // The whole block calls this. `readerWarps` counts the readers in every block of the cluster.
  SLIPSTREAM_DEVICE void init(int readerWarps) {
    if (threadIdx.x < kMaxStages) {
      initBarrier(&filled[threadIdx.x], kCopyArrivals);
      initBarrier(&drained[threadIdx.x], readerWarps);
      publishShared();
    }
    __syncthreads();
  }
};

// One warp's place in the ring.
struct RingCursor {
  RingBarriers* barriers;
  int stages;
  int stage = 0;
  int parity = 0;

  SLIPSTREAM_DEVICE uint64_t* filled() const { return &barriers->filled[stage]; }
  SLIPSTREAM_DEVICE void waitUntilFilled() const { waitForPhase(filled(), parity); }
  SLIPSTREAM_DEVICE void waitUntilDrained() const { waitForPhase(&barriers->drained[stage], parity ^ 1); }

  SLIPSTREAM_DEVICE void advance() {
    if (++stage == stages) {
      stage = 0;
      parity ^= 1;
    }
  }

  // Says that this warp has finished reading a stage.
  SLIPSTREAM_DEVICE void release(int readStage, int clusterBlocks = 1) const {
    const int lane = threadIdx.x % 32;
    __syncwarp();
    if (clusterBlocks == 1) {
      if (lane == 0) arrive(&barriers->drained[readStage]);
    } else if (lane < clusterBlocks) {
      arriveInCluster(&barriers->drained[readStage], lane);
    }
  }
};

}  // namespace slipstream::cuda
