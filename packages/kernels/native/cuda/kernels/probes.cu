#include "cuda/kernels/probes.h"

#include <algorithm>

#include "cuda/kernels/threads.h"
#include "cuda/kernels/tile_mma.h"
#include "runner/sampling.h"

namespace slipstream::cuda {
namespace {

__global__ void stampKernel(uint64_t* stamp) { waitAndStamp(stamp); }

struct ProbeArguments {
  uint4* data;
  int repeats;
};

// The result is used, under a condition that never holds, so that the compiler keeps the work.
__global__ void readKernel(const ProbeArguments a) {
  waitForPrevious();
  const uint4* own = a.data + size_t(blockIdx.x) * a.repeats * blockDim.x + threadIdx.x;
  uint32_t mixed = 0;
#pragma unroll 8
  for (int i = 0; i < a.repeats; ++i) {
    const uint4 value = __ldcg(own + i * blockDim.x);
    mixed ^= value.x ^ value.y ^ value.z ^ value.w;
  }
  if (mixed == 1) a.data->x = mixed;
}

constexpr int kProbeRows = 128, kProbeGroups = 3;

// Random operands draw more power than zeros, and so give the rate that real products can reach.
template <bool kFp8>
__global__ void __launch_bounds__(kProbeGroups* kGroupThreads) multiplyKernel(const ProbeArguments a) {
  waitForPrevious();
  for (int i = threadIdx.x; i < kProbeRows * kLineBytes / 4; i += blockDim.x) {
    reinterpret_cast<uint32_t*>(dynamicShared())[i] = (noiseBits(1, i) & 0x81bf81bf) | 0x3c003c00;
  }
  publishShared();
  __syncthreads();
  const SharedTile tile = tileAt(dynamicShared());
  float sums[kProbeRows / 2] = {};
  pin(sums);
  for (int i = 0; i < a.repeats; ++i) {
    beginMmas();
#pragma unroll
    for (int byte = 0; byte < kLineBytes; byte += kMmaBytes)
      tileMma<kFp8>(sums, tile.at(byte), tile.at(byte ^ kMmaBytes), true);
    commitMmas();
    waitForMmas<1>();
  }
  waitForMmas<0>();
  pin(sums);
  float total = 0;
#pragma unroll
  for (float sum : sums) total += sum;
  if (total == INFINITY) a.data->x = 1;
}

double bestSeconds(Stream& stream, const std::function<void()>& launch) {
  const Memory memory = allocatePinned(2 * sizeof(uint64_t));
  auto* stamps = reinterpret_cast<uint64_t*>(memory.get());
  double best = INFINITY;
  for (int round = 0; round < 3; ++round) {
    launchStamp(stream, stamps);
    launch();
    launchStamp(stream, stamps + 1);
    stream.synchronize();
    best = std::min(best, double(stamps[1] - stamps[0]) * 1e-9);
  }
  return best;
}

}  // namespace

void launchStamp(Stream& stream, uint64_t* stamp) { stream.launch(stampKernel, {1, 32}, stamp); }

Ceilings probeCeilings(Stream& stream, const Card& card, bool fp8) {
  constexpr int kThreads = 256, kLoads = 16, kBlockBytes = kThreads * kLoads * sizeof(uint4);
  const int blocks = int(std::min<int64_t>(card.multiprocessors * 256, freeDeviceBytes() / 2 / kBlockBytes));
  const Memory memory = allocateDevice(size_t(blocks) * kBlockBytes);
  stream.fill(memory.get(), 0x5a, size_t(blocks) * kBlockBytes);
  auto* data = reinterpret_cast<uint4*>(memory.get());
  const double readSeconds =
      bestSeconds(stream, [&] { stream.launch(readKernel, {blocks, kThreads}, {data, kLoads}); });

  const int repeats = card.multiprocessors * 100;
  const Grid grid{card.multiprocessors, kProbeGroups * kGroupThreads, kProbeRows * kLineBytes};
  const double multiplySeconds = bestSeconds(
      stream, [&] { stream.launch(fp8 ? multiplyKernel<true> : multiplyKernel<false>, grid, {data, repeats}); });
  const double flops = 2.0 * grid.blocks * kProbeGroups * repeats * kPanelOutputs * kProbeRows * (fp8 ? 128 : 64);
  return {double(blocks) * kBlockBytes / readSeconds, flops / multiplySeconds};
}

}  // namespace slipstream::cuda
