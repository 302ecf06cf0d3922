// Brings tiles of keys and values from the cache into shared memory. In bf16, values that are not this sequence's own
// arrive as zeros; in fp8 they are given a scale of zero when they are unpacked.
#pragma once

#include "cuda/kernels/attention_team.h"

namespace slipstream::cuda {

// Copies a bf16 head's first `tokens` tokens, and zeros for the rest.
template <class S>
SLIPSTREAM_DEVICE void copyPartialHead(uint8_t* to, const uint8_t* from, int tokens, const uint8_t* zeros,
                                       uint64_t* barrier) {
  const auto copyThenZero = [&](int offset, int stored, int bytes) {
    if (stored > 0) copyAsync(to + offset, from + offset, stored, barrier, cachePolicy(false));
    if (stored < bytes) copyAsync(to + offset + stored, zeros, bytes - stored, barrier, cachePolicy(false));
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
                                const RingCursor& ring, uint8_t* stage) {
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
    uint8_t* to = stage + i * kHeadBytes;
    const uint8_t* from = a.cache + (size_t(blocks[i]) * a.kvHeads + task.kvHead) * kHeadBytes;
    if (S::kFp8 && tokens[i] == 0) continue;
    if (S::kFp8 || tokens[i] >= kBlockTokens) {
      copyAsync(to, from, kHeadBytes, ring.filled(), cachePolicy(false));
    } else {
      copyPartialHead<S>(to, from, tokens[i], a.zeros, ring.filled());
    }
    bytes += kHeadBytes;
  }
  finishCopies(ring.filled(), bytes);
}

}  // namespace slipstream::cuda
