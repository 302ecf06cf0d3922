// A ring of stages in shared memory, which some warps fill by asynchronous copies and the others drain.
#pragma once

#include "primitives.h"

namespace slipstream::cuda {

constexpr int kMaxStages = 16;

struct RingBarriers {
  uint64_t filled[kMaxStages];
  uint64_t drained[kMaxStages];

  // One warp calls this, before a barrier of the whole block or cluster. `readerWarps` counts the cluster's readers.
  SLIPSTREAM_DEVICE void init(int copierWarps, int readerWarps) {
    const int stage = threadIdx.x % 32;
    if (stage >= kMaxStages) return;
    initBarrier(&filled[stage], copierWarps * kCopyArrivals);
    initBarrier(&drained[stage], readerWarps);
    publishShared();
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
