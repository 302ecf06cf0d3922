// One thread's share of the work in heads.h. A column counts through a row of [queries, keys, values].
#pragma once

#include "cuda/kernels/heads.h"
#include "cuda/kernels/octet.h"

namespace slipstream::cuda {

struct HeadPlace {
  int head;  // among the queries, then the keys, then the values
  int element;

  SLIPSTREAM_DEVICE HeadPlace(const HeadStore& store, int column)
      : head(store.layout.headWidth == 64 ? column / 64 : column / 128),
        element(column & (store.layout.headWidth - 1)) {}

  SLIPSTREAM_DEVICE bool isQuery(const HeadStore& store) const { return head < store.heads; }
  // 0 for a query or key, 1 for a value, and more in the padding.
  SLIPSTREAM_DEVICE int side(const HeadStore& store) const {
    return (head >= store.heads + store.kvHeads) + (head >= store.heads + 2 * store.kvHeads);
  }
  SLIPSTREAM_DEVICE bool rotates(const HeadStore& store) const { return store.rotations && side(store) == 0; }

  SLIPSTREAM_DEVICE Octet loadRotations(const HeadStore& store, int row) const {
    return Octet::load(store.rotations + row * store.layout.headWidth + element);
  }

  SLIPSTREAM_DEVICE uint8_t* cachedHead(const HeadStore& store, int cacheToken) const {
    const int kvHead = head - store.heads - side(store) * store.kvHeads;
    return store.cache + (size_t(cacheToken / kBlockTokens) * store.kvHeads + kvHead) * store.layout.headBytes();
  }

  SLIPSTREAM_DEVICE void storeBf16(const HeadStore& store, int row, int cacheToken, const Octet& octet) const {
    if (cacheToken < 0 || side(store) > 1) return;
    octet.storeBf16(isQuery(store)
                        ? store.queries + ((size_t(row) * store.heads + head) * store.layout.headWidth + element) * 2
                        : cachedHead(store, cacheToken) +
                              store.layout.bf16Offset(cacheToken % kBlockTokens, side(store), element));
  }
};

SLIPSTREAM_DEVICE Octet rotate(const Octet& octet, const Octet& rotations) {
  return Octet::of([&](int i) {
    const float cosine = rotations[i & ~1], sine = rotations[i | 1];
    return fmaf(octet[i], cosine, octet[i ^ 1] * (i % 2 ? sine : -sine));
  });
}

}  // namespace slipstream::cuda
