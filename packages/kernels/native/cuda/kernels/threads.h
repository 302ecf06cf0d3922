// What the threads of every kernel do together: start, and reduce in a fixed order.
#pragma once

#include "primitives.h"

namespace slipstream::cuda {

constexpr float kLog2E = 1.44269504f;

// Waits for the kernel before, and notes when it ended. Kernels overlap, so this is how operations are timed.
SLIPSTREAM_DEVICE void waitAndStamp(uint64_t* stamp) {
  waitForPrevious();
  if (blockIdx.x == 0 && threadIdx.x == 0) *stamp = nowNanoseconds();
}

struct Add {
  SLIPSTREAM_DEVICE float operator()(float a, float b) const { return a + b; }
};

struct Greater {
  SLIPSTREAM_DEVICE float operator()(float a, float b) const { return fmaxf(a, b); }
};

// Over each run of `lanes` lanes, a power of two. All of them get the result, so `combine` must commute.
template <class T, class Combine>
SLIPSTREAM_DEVICE T reduceLanes(T value, int lanes, Combine combine) {
#pragma unroll
  for (int mask = 1; mask < lanes; mask *= 2) value = combine(value, shuffleXor(value, mask));
  return value;
}

// Over a block whose size is a power of two.
template <class T, class Combine>
SLIPSTREAM_DEVICE T reduceBlock(T value, Combine combine) {
  __shared__ T perWarp[32];
  const int warps = blockDim.x / 32;
  value = reduceLanes(value, 32, combine);
  __syncthreads();
  if (threadIdx.x % 32 == 0) perWarp[threadIdx.x / 32] = value;
  __syncthreads();
  return reduceLanes(perWarp[threadIdx.x & (warps - 1)], warps, combine);
}

}  // namespace slipstream::cuda
