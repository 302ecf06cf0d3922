// Brings tiles of keys and values from the cache into shared memory. What a query must not see arrives as zeros.
#pragma once

#include "cuda/kernels/attention.h"
#include "cuda/kernels/ring.h"
#include "cuda/kernels/tile_mma.h"

namespace slipstream::cuda {

constexpr int kTileBlocks = kTileKeys / kBlockTokens;

template <int kHeadWidthOf, bool kFp8Of, bool kWideOf>
struct AttentionShape {
  static constexpr int kHeadWidth = kHeadWidthOf;
  static constexpr bool kFp8 = kFp8Of;
  static constexpr bool kWide = kWideOf;
  static constexpr int kGroups = (kWide ? kWideQueries : kNarrowQueries) / kNarrowQueries;
  static constexpr int kReaders = kGroups * kGroupThreads;

  // On Hopper the copying warp brings its whole warpgroup, which hands its registers to the others.
  static SLIPSTREAM_SHARED constexpr int threads(bool hopper) { return kReaders + (hopper ? kGroupThreads : 32); }
  static constexpr int kCopierRegisters = kWide ? 32 : 40, kReaderRegisters = kWide ? 160 : 216;

  static SLIPSTREAM_SHARED constexpr CacheLayout stored() { return {kHeadWidth, kFp8}; }
  static SLIPSTREAM_SHARED constexpr CacheLayout bf16() { return {kHeadWidth, false}; }

  // Shared memory holds each warpgroup's unpacked tile (for fp8 only), then the stages, then the scratch.
  static constexpr int kTileBytes = kTileBlocks * bf16().headBytes();
  static constexpr int kUnpackedBytes = kFp8 ? kGroups * kTileBytes : 0;
  static constexpr int kStageBytes = kTileBlocks * stored().headBytes();

  struct Scratch {
    RingBarriers barriers;
    int ticket;
  };

  static SLIPSTREAM_DEVICE uint8_t* stage(int index) { return dynamicShared() + kUnpackedBytes + index * kStageBytes; }
};

// One item for one KV head.
struct AttentionTask {
  AttentionItem item;
  int kvHead;
  int firstPosition;  // of its queries
  int lastPosition;
  int firstStored;  // the cache holds this sequence's keys from here to lastPosition
};

// Items come longest first, so dealing them out back and forth evens the blocks' shares.
template <class Visit>
SLIPSTREAM_DEVICE void forEachTask(const AttentionArguments& a, Visit visit) {
  const ItemList list = *a.items;
  for (int round = 0;; ++round) {
    const int index = round * gridDim.x + (round % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
    if (index >= list.count * a.kvHeads) return;
    const AttentionItem item = reinterpret_cast<const AttentionItem*>(a.words + list.firstWord)[index / a.kvHeads];
    const int first = item.spanStart + item.firstQuery / a.groupSize;
    const int last = item.spanStart + (item.firstQuery + item.queries - 1) / a.groupSize;
    visit(AttentionTask{item, index % a.kvHeads, first, last, firstLiveBlock(first, a.windowTokens) * kBlockTokens});
  }
}

// Copies a bf16 head's first `tokens` tokens, and zeros for the rest.
template <class S>
SLIPSTREAM_DEVICE void copyPartialHead(uint8_t* to, const uint8_t* from, int tokens, const uint8_t* zeros,
                                       uint64_t* barrier) {
  const auto copyThenZero = [&](int offset, int stored, int bytes) {
    if (stored > 0) copyAsync(to + offset, from + offset, stored, barrier, false);
    if (stored < bytes) copyAsync(to + offset + stored, zeros, bytes - stored, barrier, false);
  };
  constexpr int kGroupBytes = S::bf16().groupBytes(), kSideBytes = S::bf16().sideBytes();
  const int lines = tokens % kAtomLines;
  // Keys need no zeros, since a masked score is replaced.
  int done = tokens / kAtomLines * kGroupBytes + (lines > 0 ? kSideBytes : 0);
  copyThenZero(0, done, done);
  for (; done % kGroupBytes != 0; done += kAtomBytes) copyThenZero(done, lines * kLineBytes, kAtomBytes);
  copyThenZero(done, 0, S::bf16().headBytes() - done);
}

template <class S>
SLIPSTREAM_DEVICE void copyTile(const AttentionArguments& a, const AttentionTask& task, int tile,
                                const RingCursor& ring) {
  constexpr int kHeadBytes = S::stored().headBytes();
  int tokens[kTileBlocks], blocks[kTileBlocks], bytes = 0;
#pragma unroll
  for (int i = 0; i < kTileBlocks; ++i) {
    const int start = tile * kTileKeys + i * kBlockTokens;
    tokens[i] = start < task.firstStored ? 0 : max(0, task.lastPosition + 1 - start);
    blocks[i] = tokens[i] > 0 ? a.words[task.item.tableOrigin + start / kBlockTokens] : 0;
  }
  ring.waitUntilDrained();
  // Earlier steps wrote the keys before the span, so only its own have to wait for the previous kernel.
  if ((tile + 1) * kTileKeys > task.item.spanStart) waitForPrevious();
#pragma unroll
  for (int i = 0; i < kTileBlocks; ++i) {
    uint8_t* to = S::stage(ring.stage) + i * kHeadBytes;
    const uint8_t* from = a.cache + (size_t(blocks[i]) * a.kvHeads + task.kvHead) * kHeadBytes;
    if (S::kFp8 && tokens[i] == 0) continue;
    if (S::kFp8 || tokens[i] >= kBlockTokens) {
      copyAsync(to, from, kHeadBytes, ring.filled(), false);
    } else {
      copyPartialHead<S>(to, from, tokens[i], a.zeros, ring.filled());
    }
    bytes += kHeadBytes;
  }
  finishCopies(ring.filled(), bytes);
}

// Eight fp8 codes, interleaved as heads.cu stores them, times a pair of scales. No code comes out as NaN.
SLIPSTREAM_DEVICE uint4 unpackFp8(uint32_t low, uint32_t high, uint32_t scales) {
  constexpr uint32_t kSigns = 0x80008000, kMagnitudes = 0x07f007f0;
  const auto scaled = [&](uint32_t magnitudes, uint32_t signs) {
    return fmaPair(maskThenXor(magnitudes, kMagnitudes, signs & kSigns), scales, kSigns);
  };
  return {scaled(low << 4, low << 8), scaled(low >> 4, low), scaled(high << 4, high << 8), scaled(high >> 4, high)};
}

// A warpgroup turns an fp8 stage into a bf16 tile, exactly.
template <class S>
SLIPSTREAM_DEVICE void unpackTile(uint8_t* to, const uint8_t* stage, const AttentionTask& task, int tile) {
  constexpr int kOctets = S::kHeadWidth / 8, kPassTokens = kGroupThreads / kOctets;
  const int thread = threadIdx.x % kGroupThreads, element = thread % kOctets * 8, ownToken = thread / kOctets;
  const int firstToken = task.firstStored - tile * kTileKeys, lastToken = task.lastPosition - tile * kTileKeys;
  to += S::bf16().bf16Offset(ownToken, 0, element);
#pragma unroll
  for (int block = 0; block < kTileBlocks; ++block) {
    constexpr int kPasses = kBlockTokens / kPassTokens;
    const uint8_t* head = stage + block * S::stored().headBytes();
    uint4 codes[kPasses];
    uint32_t scales[kPasses];
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const int token = pass * kPassTokens + ownToken;
      codes[pass] = *reinterpret_cast<const uint4*>(head + S::stored().fp8Offset(token, 0, element));
      scales[pass] = *reinterpret_cast<const uint32_t*>(head + S::stored().fp8ScaleOffset(token, 0));
    }
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const int passToken = block * kBlockTokens + pass * kPassTokens, token = passToken + ownToken;
      const uint32_t both = token >= firstToken && token <= lastToken ? scales[pass] : 0;
      uint8_t* key = to + passToken / kAtomLines * S::bf16().groupBytes();
      *reinterpret_cast<uint4*>(key) = unpackFp8(codes[pass].x, codes[pass].y, __byte_perm(both, 0, 0x1010));
      *reinterpret_cast<uint4*>(key + S::bf16().sideBytes()) =
          unpackFp8(codes[pass].z, codes[pass].w, __byte_perm(both, 0, 0x3232));
    }
  }
  publishShared();
}

}  // namespace slipstream::cuda
