#include "cuda/kernels/experts.h"

#include "cuda/kernels/threads.h"
#include "runner/program.h"

namespace slipstream::cuda {
namespace {

static_assert(kMaxExpertsPerToken <= 32, "a lane holds one choice");
constexpr int kLaneExperts = kMaxExperts / 32;
constexpr int kScatterThreads = 128;

// Orders experts by logit, and then from the lowest. No two are equal even where logits are NaN, and none is zero.
SLIPSTREAM_DEVICE uint64_t keyOf(float logit, int expert) {
  const uint32_t bits = bitsOf(logit + 0.f);  // -0 becomes 0
  return uint64_t(bits >> 31 ? ~bits : bits | 1u << 31) << 32 | ~uint32_t(expert);
}

// Lane i gets the expert in place i, for the first `count` places.
SLIPSTREAM_DEVICE int rankExperts(const float* logits, int experts, int count) {
  const int lane = threadIdx.x;
  const auto greater = [](uint64_t a, uint64_t b) { return a > b ? a : b; };
  uint64_t keys[kLaneExperts];
#pragma unroll
  for (int i = 0; i < kLaneExperts; ++i) {
    const int expert = i * 32 + lane;
    keys[i] = expert < experts ? keyOf(logits[expert], expert) : 0;
  }
  int own = 0;
  for (int place = 0; place < count; ++place) {
    uint64_t best = 0;
#pragma unroll
    for (uint64_t key : keys) best = greater(best, key);
    best = reduceLanes(best, 32, greater);
#pragma unroll
    for (uint64_t& key : keys) key = key == best ? 0 : key;
    if (lane == place) own = int(~uint32_t(best));
  }
  return own;
}

// A block is one warp, and takes one row.
__global__ void chooseExpertsKernel(const ChooseArguments a) {
  startNext();
  waitAndStamp(a.stamp);
  const Routing& routing = a.routing;
  const int row = blockIdx.x, lane = threadIdx.x;
  if (row >= *routing.rows) return;
  const float* logits = a.logits + size_t(row) * a.logitStride;
  const bool chose = lane < routing.expertsPerToken;
  const int ranked = rankExperts(logits, routing.experts, routing.expertsPerToken);
  const int expert = chose ? ranked : kMaxExperts;

  const float logit = chose ? logits[expert] : -INFINITY, greatest = reduceLanes(logit, 32, Greater{});
  const auto share = [&](float ofLogit) { return fastExp2((ofLogit - greatest) * kLog2E); };
  float total = a.normalizeWeights ? share(logit) : 0;
  if (!a.normalizeWeights) {
    for (int other = lane; other < routing.experts; other += 32) total += share(logits[other]);
  }
  const float weight = share(logit) / reduceLanes(total, 32, Add{});

  int lowerExperts = 0;
#pragma unroll
  for (int mask = 1; mask < 32; ++mask) lowerExperts += shuffleXor(expert, mask) < expert;
  if (!chose) return;
  routing.choices[row * routing.expertsPerToken + lowerExperts] = {expert, weight,
                                                                   atomicAdd(routing.pairCounts + expert, 1), 0};
}

// The tiles of the experts below `end`.
SLIPSTREAM_DEVICE int tilesBelow(const ScatterArguments& a, int end) {
  int tiles = 0;
  for (int expert = threadIdx.x; expert < end; expert += kScatterThreads) {
    tiles += divideUp(a.routing.pairCounts[expert], a.tiles.rows);
  }
  return reduceBlock(tiles, [](int left, int right) { return left + right; });
}

// A block takes one pair.
__global__ void scatterKernel(const ScatterArguments a) {
  startNext();
  waitAndStamp(a.stamp);
  const int pair = blockIdx.x, row = pair / a.routing.expertsPerToken;
  if (row >= *a.routing.rows) return;
  Choice& choice = a.routing.choices[pair];
  const int slot = tilesBelow(a, choice.expert) * a.tiles.rows + choice.rank;
  for (int byte = threadIdx.x * 16; byte < a.input.chunks * kLineBytes; byte += kScatterThreads * 16) {
    *reinterpret_cast<uint4*>(a.slots.at(slot, byte)) = *reinterpret_cast<const uint4*>(a.input.at(row, byte));
  }
  const int allTiles = pair == 0 ? tilesBelow(a, a.routing.experts) : 0;
  if (threadIdx.x != 0) return;
  choice.slot = slot;
  if (slot % a.tiles.rows == 0) a.tiles.experts[slot / a.tiles.rows] = choice.expert;
  if (pair == 0) *a.tiles.count = allTiles;
}

}  // namespace

void launchChoose(Stream& stream, const ChooseArguments& arguments, int rows) {
  stream.launch(chooseExpertsKernel, {rows, 32}, arguments);
}

void launchScatter(Stream& stream, const ScatterArguments& arguments, int rows) {
  stream.launch(scatterKernel, {rows * arguments.routing.expertsPerToken, kScatterThreads}, arguments);
}

}  // namespace slipstream::cuda
