// Compiled once for each weight format. Blocks stay resident and take tile after tile: one warp copies weights and rows
// into a ring, starting on the weights while the previous kernel still runs, and the warpgroups multiply and finish.
#include "cuda/kernels/linear.h"

#include <algorithm>

#include "cuda/kernels/linear_epilogue.h"
#include "cuda/kernels/linear_multiply.h"
#include "cuda/tuning.h"

namespace slipstream::cuda {
namespace {

template <class T>
SLIPSTREAM_DEVICE void copyWeights(const LinearArguments& a, const RingCursor& ring, int firstPanel, int chunk) {
  const PackedMatrix& matrix = a.product.matrix;
  uint8_t* to = dynamicShared() + ring.stage * T::kStageBytes + T::kInputBytes;
#pragma unroll
  for (int group = 0; group < T::kGroups; ++group) {
    const uint8_t* from = matrix.data + (size_t(firstPanel + group) * matrix.chunks + chunk) * chunkBytes(T::kFormat);
    copyAsync(to + group * T::kPanelBytes, from, T::kPanelBytes, ring.filled(), a.readOnce);
  }
}

template <class T>
SLIPSTREAM_DEVICE void copyRows(const LinearArguments& a, const RingCursor& ring, int firstRow, int firstChunk) {
#pragma unroll
  for (int chunk = 0; chunk < T::kStageChunks; ++chunk) {
    uint8_t* to = dynamicShared() + ring.stage * T::kStageBytes + chunk * T::kInputChunkBytes;
    const uint8_t* from = a.product.input.at(firstRow, (firstChunk + chunk) * kLineBytes);
    if (a.clusterBlocks == 1) {
      copyAsync(to, from, T::kInputChunkBytes, ring.filled(), false);
    } else {
      const int half = T::kInputChunkBytes / 2, own = blockIdx.x % 2 * half;
      copyAsyncToPair(to + own, from + own, half, ring.filled());
    }
  }
}

// Fills the empty ring with weights, and L2 with those that come next. Returns how many chunks are in the ring.
template <class T>
SLIPSTREAM_DEVICE int copyAhead(const LinearArguments& a, RingCursor ring, int firstPanel) {
  constexpr int kChunkBytes = chunkBytes(T::kFormat);
  const PackedMatrix& matrix = a.product.matrix;
  const int chunks = min(matrix.chunks, a.stages * T::kStageChunks);
  for (int chunk = 0; chunk < chunks; chunk += T::kStageChunks, ring.advance())
    copyWeights<T>(a, ring, firstPanel, chunk);
  const int end = min(matrix.chunks, chunks + a.prefetchBytes / kChunkBytes);
  for (int chunk = chunks + threadIdx.x % 32; chunk < end; chunk += 32)
    prefetch(matrix.chunkAt(firstPanel, chunk), kChunkBytes);
  __syncwarp();
  waitForPrevious();
  return chunks;
}

template <class T>
SLIPSTREAM_DEVICE void copyTiles(const LinearArguments& a, RingCursor ring) {
  bool first = true;
  forEachTile<T>(a, [&](TilePlace place) {
    const int chunksAhead = first ? copyAhead<T>(a, ring, place.firstPanel) : 0;
    first = false;
#pragma unroll 1
    for (int chunk = 0; chunk < a.product.matrix.chunks; chunk += T::kStageChunks, ring.advance()) {
      if (chunk >= chunksAhead) {
        ring.waitUntilDrained();
        copyWeights<T>(a, ring, place.firstPanel, chunk);
      }
      copyRows<T>(a, ring, place.firstRow, chunk);
      finishCopies(ring.filled(), T::kCopiedBytes);
    }
  });
}

template <class T>
SLIPSTREAM_DEVICE void computeTiles(const LinearArguments& a, RingCursor ring, typename T::Scratch& scratch,
                                    int group) {
  bool first = true;
  forEachTile<T>(a, [&](TilePlace place) {
    PanelFinisher<T> finisher(a.product, scratch, place, group);
    finisher.loadColumns();
    if (first) waitAndStamp(a.product.stamp);
    first = false;
    finisher.loadRows();
    __syncwarp();
    float sums[T::kSums];
    multiplyTile<T>(sums, a, ring, group);
    finisher.finish(sums);
  });
}

template <class T>
__global__ void __launch_bounds__(T::kThreads, T::kRows <= 32 ? 3 : 1)
    linearKernel(const __grid_constant__ LinearArguments a) {
  startNext();
  auto& scratch = *reinterpret_cast<typename T::Scratch*>(dynamicShared() + a.stages * T::kStageBytes);
  scratch.barriers.init(T::kReaders / 32 * a.clusterBlocks);
  if (a.clusterBlocks > 1) syncCluster();
  const RingCursor ring{&scratch.barriers, a.stages};
  const int warp = warpIndex();
  if (warp >= T::kReaders / 32) {
    if constexpr (T::kMovesRegisters) setRegisters<40, false>();
    if (warp == T::kReaders / 32) copyTiles<T>(a, ring);
    // A block's barriers must outlive its partner's last arrival.
    if (a.clusterBlocks > 1) syncCluster();
  } else {
    if constexpr (T::kMovesRegisters) setRegisters<232, true>();
    computeTiles<T>(a, ring, scratch, warp / 4);
    if (a.clusterBlocks > 1) syncCluster();
  }
}

struct Choice {
  double cycles;
  void (*kernel)(LinearArguments);
  Grid grid;
  LinearArguments arguments;
};

// How this tile shape would run, with an estimate of its time that counts whole waves of blocks.
template <class T>
Choice consider(const Card& card, const Product& product) {
  constexpr bool kFewRows = T::kRows <= 32;
  const int rowTiles = divideUp(product.rows, T::kRows),
            columns = product.matrix.outputs / (T::kGroups * kPanelOutputs);
  const int clusterBlocks = card.hopper() && T::kRows >= tuning("T_CLUSTER_ROWS", 128) && columns % 2 == 0 ? 2 : 1;
  // Unpacking integers takes more than one warpgroup a multiprocessor to keep up with memory.
  const int resident = kFewRows && isInteger(T::kFormat) ? tuning("T_INT_RESIDENT", 2) : 1;
  const int waves = divideUp(rowTiles * columns, card.multiprocessors / clusterBlocks * clusterBlocks * resident);
  const int blocks = roundUp(divideUp(rowTiles * columns, waves), clusterBlocks);

  // With few rows, half of the shared memory is left for the next kernel to start in.
  const int few = tuning("T_SMEM", 0) ? tuning("T_SMEM", 0) * 1024 : (card.sharedBytes / 2 - 1024);
  const int sharedBytes = T::kRows <= tuning("T_HALF_ROWS", 32) ? few : card.sharedBytes;
  const int stages = std::min<int>(kMaxStages, (sharedBytes - int(sizeof(typename T::Scratch))) / T::kStageBytes);

  constexpr double kBytesPerCycle = 48, kLeastMmaCycles = 24, kEpilogueCyclesPerRow = 20, kTileCycles = 1000;
  const double mmaCycles = T::kGroups * T::kStageChunks * kChunkMmas * std::max(kLeastMmaCycles, T::kRows / 2.0);
  const double stageCycles = std::max(mmaCycles, T::kCopiedBytes / kBytesPerCycle);
  const double tileCycles =
      product.matrix.chunks / T::kStageChunks * stageCycles + T::kRows * kEpilogueCyclesPerRow + kTileCycles;
  const int forced = tuning("T_TILE", 0);
  const bool fits = stages >= 2 && (card.hopper() || !T::kMovesRegisters) && (!kFewRows || rowTiles == 1) &&
                    (!forced || forced == T::kGroups * 1000 + T::kRows);
  return {fits ? waves * tileCycles : INFINITY,
          linearKernel<T>,
          {blocks, T::kThreads, stages * T::kStageBytes + int(sizeof(typename T::Scratch)), clusterBlocks},
          {product, stages, clusterBlocks, kFewRows ? tuning("T_PREFETCH", 0) * 1024 : 0,
           rowTiles == 1 && tuning("T_ONCE", 1)}};
}

}  // namespace

template <Format kFormat>
void launchLinearAs(Stream& stream, const Card& card, const Product& product) {
  const Choice best =
      std::min({consider<Tile<kFormat, 1, 8>>(card, product), consider<Tile<kFormat, 1, 16>>(card, product),
                consider<Tile<kFormat, 1, 32>>(card, product), consider<Tile<kFormat, 1, 64>>(card, product),
                consider<Tile<kFormat, 2, 64>>(card, product), consider<Tile<kFormat, 2, 128>>(card, product),
                consider<Tile<kFormat, 2, 256>>(card, product)},
               [](const Choice& a, const Choice& b) { return a.cycles < b.cycles; });
  stream.launch(best.kernel, best.grid, best.arguments);
}

template void launchLinearAs<Format::SLIPSTREAM_FORMAT>(Stream&, const Card&, const Product&);

}  // namespace slipstream::cuda
