// Turns a stage of the fp8 cache into bf16, exactly: in shared memory for a wide team, and in registers for a lone
// warp.
#pragma once

#include "cuda/kernels/attention_team.h"

namespace slipstream::cuda {

// A word's even or odd codes times a pair of scales. No code comes out as NaN.
SLIPSTREAM_DEVICE uint32_t unpackCodes(uint32_t word, bool odd, uint32_t scales) {
  constexpr uint32_t kSignsAndMagnitudes = 0x87f087f0, kMinusZeros = 0x80008000;
  return fmaPair(widenBytes(word, odd) << 4 & kSignsAndMagnitudes, scales, kMinusZeros);
}

template <class S>
class Fp8Tile {
 public:
  SLIPSTREAM_DEVICE Fp8Tile(const uint8_t* stage, const AttentionTask& task, int tile)
      : stage_(stage),
        firstToken_(task.firstStored - tile * kTileKeys),
        lastToken_(task.lastPosition - tile * kTileKeys) {}

  // A warpgroup writes the keys' or the values' half of a bf16 tile.
  SLIPSTREAM_DEVICE void unpackSide(uint8_t* tile, int side) const {
    constexpr int kPassTokens = kGroupThreads / kPieces;
    const unsigned thread = threadIdx.x % kGroupThreads, element = thread % kPieces * 16, ownToken = thread / kPieces;
#pragma unroll
    for (int first = 0; first < kTileKeys; first += kPassTokens) {
      const int token = first + ownToken;
      const uint4 codes = *reinterpret_cast<const uint4*>(codesAt(first, ownToken, side, element));
      const uint32_t scales = isStored(token) ? *scaleAt<uint16_t>(first, ownToken, side) * 0x10001 : 0;
#pragma unroll
      for (int odd = 0; odd < 2; ++odd) {
        *reinterpret_cast<uint4*>(tile + S::bf16().bf16Offset(ownToken, side, element + odd * 8) +
                                  first / kAtomLines * S::bf16().groupBytes()) = {
            unpackCodes(codes.x, odd, scales), unpackCodes(codes.y, odd, scales), unpackCodes(codes.z, odd, scales),
            unpackCodes(codes.w, odd, scales)};
      }
    }
    publishShared();
  }

  // These two are a warp's share of the products in attention_softmax.h, with the same sums in the same order.
  SLIPSTREAM_DEVICE void multiplyKeys(float (&scores)[kTileKeys / 2],
                                      const uint32_t (&queries)[S::kHeadWidth / 16][4]) const {
    const int lane = threadIdx.x % 32;
    uint32_t scales[kTileKeys / 8];
#pragma unroll
    for (int i = 0; i < kTileKeys / 2; ++i) scores[i] = 0;
#pragma unroll
    for (int first = 0; first < kTileKeys; first += 8)
      scales[first / 8] = *scaleAt<uint16_t>(first, lane / 4, 0) * 0x10001;
#pragma unroll
    for (int piece = 0; piece < kPieces; piece += 4) {
      uint32_t words[kTileKeys / 8][4];
#pragma unroll
      for (int first = 0; first < kTileKeys; first += 8) {
        loadMatrices<false>(words[first / 8],
                            sharedAddress(codesAt(first / 16 * 16, first % 16 + lane % 8, 0, (piece + lane / 8) * 16)));
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) {
#pragma unroll
        for (int group = 0; group < kTileKeys / 8; ++group) {
          warpMma<false>(&scores[group * 4], queries[piece + i], unpackCodes(words[group][i], false, scales[group]),
                         unpackCodes(words[group][i], true, scales[group]));
        }
      }
    }
  }

  SLIPSTREAM_DEVICE void multiplyValues(float (&values)[S::kHeadWidth / 2],
                                        const uint32_t (&shares)[kTileKeys / 16][4]) const {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int first = 0; first < kTileKeys; first += 16) {
      const uint32_t upper = valueScales(first), lower = valueScales(first + 8);
#pragma unroll
      for (int piece = 0; piece < kPieces; piece += 2) {
        uint32_t words[4];
        loadMatrices<true>(words, sharedAddress(codesAt(first, lane % 16, 1, (piece + lane / 16) * 16)));
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          warpMma<false>(&values[(piece * 2 + i) * 4], shares[first / 16], unpackCodes(words[i & 2], i % 2, upper),
                         unpackCodes(words[i | 1], i % 2, lower));
        }
      }
    }
  }

 private:
  static constexpr int kPieces = S::kHeadWidth / 16;

  // A token is given as a constant, which fixes the block, and a thread's own distance from it.
  SLIPSTREAM_DEVICE const uint8_t* head(int first) const {
    return stage_ + first / kBlockTokens * S::stored().headBytes();
  }

  // The swizzle repeats every 16 tokens, of which `first` is a multiple.
  SLIPSTREAM_DEVICE const uint8_t* codesAt(int first, int own, int side, int element) const {
    return head(first) + first % kBlockTokens * S::kHeadWidth + S::stored().fp8Offset(own, side, element);
  }

  template <class Word>
  SLIPSTREAM_DEVICE const Word* scaleAt(int first, int own, int side) const {
    return reinterpret_cast<const Word*>(head(first) + S::stored().fp8ScaleOffset(first % kBlockTokens + own, side));
  }

  SLIPSTREAM_DEVICE bool isStored(int token) const { return token >= firstToken_ && token <= lastToken_; }

  SLIPSTREAM_DEVICE uint32_t valueScales(int first) const {
    const int own = threadIdx.x % 4 * 2;
    const uint32_t kept = (isStored(first + own) ? 0xffff : 0) | (isStored(first + own + 1) ? 0xffff0000 : 0);
    return *scaleAt<uint32_t>(first, own, 1) & kept;
  }

  const uint8_t* const stage_;
  const int firstToken_, lastToken_;  // those in the cache, counted from the tile's start
};

}  // namespace slipstream::cuda
