// Runs a kernel's threads on the host as fibers, one cluster of blocks at a time. A fiber runs until it must wait.
#pragma once

#include <cstdint>

#include "cuda/gpu.h"

namespace slipstream::cuda::host {

constexpr int kSharedBytes = 227 << 10;
constexpr int kMaxClusterBlocks = 2;

void runGrid(const Call& call, const Grid& grid);

// Lets the other fibers run. A kernel in which every fiber only waits ends the process.
void wait();
void noteProgress();

// Each returns once `threads` fibers have reached it.
void syncWarp();
void syncBlock(int barrier, int threads);
void syncCluster();

int clusterRank();
uint8_t* sharedMemory(int rank);

// Gives 32 bytes to the warp, and returns what each of its lanes gave.
struct LaneData {
  alignas(16) uint32_t words[8];
};
const LaneData* exchange(const LaneData& own);

}  // namespace slipstream::cuda::host

struct HostIndex {
  unsigned x;
};
inline HostIndex threadIdx, blockIdx, blockDim, gridDim;
