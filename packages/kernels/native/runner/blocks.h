// The geometry of the paged KV cache.
#pragma once

#include "runner/portable.h"

namespace slipstream {

constexpr int kBlockTokens = 32;

// The earliest position that the token at `position` attends to.
SLIPSTREAM_SHARED int firstLivePosition(int position, int windowTokens) {
  return position < windowTokens ? 0 : position - windowTokens + 1;
}

SLIPSTREAM_SHARED int firstLiveBlock(int position, int windowTokens) {
  return firstLivePosition(position, windowTokens) / kBlockTokens;
}

}  // namespace slipstream
