// The one matrix instruction of the kernels. A warpgroup, which is four warps, computes
//   sums[64 × N] (+)= a[64 × 32 bytes] · b[N × 32 bytes]ᵀ
// An element's bits depend on its own row of a, row of b and earlier sum, and never on N.
//
// Warp w holds rows 16w + lane / 4 (sums[4j], sums[4j + 1]) and 8 further down (sums[4j + 2], sums[4j + 3]), at columns
// 8j + 2 (lane % 4) and the next. Calls stand between beginMmas() and commitMmas(), and may still be running until
// waitForMmas<n>() leaves at most n commits pending. pin() keeps the compiler from moving a register's use past these.
#pragma once

#include "cuda/layout.h"
#include "primitives.h"

namespace slipstream::cuda {

constexpr int kGroupThreads = 128;
constexpr int kMmaBytes = 32;

// Swizzled lines in shared memory, in atoms that are `groupBytes` apart. A transposed tile has a line for each of 16
// steps along the sum, and its next 64 columns lie one atom further on.
struct SharedTile {
  uint32_t pieces;  // the address, in units of 16 bytes as Hopper takes it
  uint32_t groupBytes;

  SLIPSTREAM_DEVICE SharedTile at(int bytes) const { return {pieces + bytes / 16, groupBytes}; }
};

SLIPSTREAM_DEVICE SharedTile tileAt(const uint8_t* data, uint32_t groupBytes = kAtomBytes) {
  // The upper half is the distance between a transposed tile's atoms.
  return {sharedAddress(data) / 16 | (SLIPSTREAM_HOPPER ? kAtomBytes / 16 << 16 : 0), groupBytes};
}

}  // namespace slipstream::cuda

#if SLIPSTREAM_HOPPER
#include "wgmma.h"
#else

namespace slipstream::cuda {

SLIPSTREAM_DEVICE uint32_t lineAddress(SharedTile tile, int line, int byte) {
  return swizzle(tile.pieces * 16 + line / kAtomLines * tile.groupBytes + line % kAtomLines * kLineBytes + byte);
}

template <bool kTransposed, bool kFp8 = false, int kCount>
SLIPSTREAM_DEVICE void tileMmaFromRegisters(float (&sums)[kCount], const uint32_t (&a)[4], SharedTile b, bool add) {
  constexpr int kColumns = 2 * kCount;
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int i = 0; i < kCount; ++i) sums[i] = add ? sums[i] : 0;
#pragma unroll
  for (int column = 0; column < kColumns; column += 16) {
    const int ownColumn = (column + lane / 16 * 8) % kColumns;
    uint32_t fragments[4];
    loadMatrices<kTransposed>(fragments,
                              kTransposed ? lineAddress(b, lane % 16, ownColumn / 64 * kAtomBytes + ownColumn % 64 * 2)
                                          : lineAddress(b, ownColumn + lane % 8, lane / 8 % 2 * 16));
    warpMma<kFp8>(&sums[column / 2], a, fragments[0], fragments[1]);
    if constexpr (kColumns > 8) warpMma<kFp8>(&sums[column / 2 + 4], a, fragments[2], fragments[3]);
  }
}

template <bool kFp8, int kCount>
SLIPSTREAM_DEVICE void tileMma(float (&sums)[kCount], SharedTile a, SharedTile b, bool add) {
  const int lane = threadIdx.x % 32;
  uint32_t fragments[4];
  loadMatrices<false>(fragments, lineAddress(a, threadIdx.x / 32 % 4 * 16 + lane % 16, lane / 16 * 16));
  tileMmaFromRegisters<false, kFp8>(sums, fragments, b, add);
}

SLIPSTREAM_DEVICE void beginMmas() {}
SLIPSTREAM_DEVICE void commitMmas() {}
template <int kPending>
SLIPSTREAM_DEVICE void waitForMmas() {}
template <class T, int kCount>
SLIPSTREAM_DEVICE void pin(T (&)[kCount]) {}

}  // namespace slipstream::cuda
#endif
