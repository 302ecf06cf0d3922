// Turns rows of weights into lanes of a panel. Weights that come from disk pass through here in every step.
#pragma once

// An output's panel, and its lane there.
struct Place {
  std::byte* panel;
  int lane;
};

// The lanes of `a` and `b` in turn, from kFirst on.
template <int kFirst, size_t... kLane>
SLIPSTREAM_INLINE U32 zip(U32 a, U32 b, std::index_sequence<kLane...>) {
  return __builtin_shufflevector(a, b, (kFirst + kLane / 2 + kLane % 2 * kLanes)...);
}

SLIPSTREAM_INLINE void transpose(U32 (&vectors)[kLanes]) {
  SLIPSTREAM_UNROLL
  for (int round = 0; round < std::countr_zero(unsigned(kLanes)); ++round) {
    U32 zipped[kLanes];
    SLIPSTREAM_UNROLL
    for (int i = 0; i < kLanes / 2; ++i) {
      zipped[2 * i] = zip<0>(vectors[i], vectors[i + kLanes / 2], std::make_index_sequence<kLanes>());
      zipped[2 * i + 1] = zip<kLanes / 2>(vectors[i], vectors[i + kLanes / 2], std::make_index_sequence<kLanes>());
    }
    SLIPSTREAM_UNROLL
    for (int i = 0; i < kLanes; ++i) vectors[i] = zipped[i];
  }
}

// Puts the 4-byte word w of each row, with the bits of `flip` inverted, side by side from placeOfWord(w) on. It writes
// no other lane, so threads may fill one vector together.
template <typename PlaceOfWord>
SLIPSTREAM_INLINE void interleave(const void* firstRow, size_t strideBytes, int rows, int words, uint32_t flip,
                                  const PlaceOfWord& placeOfWord) {
  const auto source = [&](int row, int word) {
    return static_cast<const std::byte*>(firstRow) + row * strideBytes + word * sizeof(uint32_t);
  };
  int word = 0;
  for (; rows == kLanes && word + kLanes <= words; word += kLanes) {
    U32 vectors[kLanes];
    SLIPSTREAM_UNROLL
    for (int row = 0; row < kLanes; ++row) vectors[row] = load<U32>(source(row, word));
    transpose(vectors);
    SLIPSTREAM_UNROLL
    for (int i = 0; i < kLanes; ++i) store(placeOfWord(word + i), vectors[i] ^ flip);
  }
  for (; word < words; ++word) {
    for (int row = 0; row < rows; ++row) {
      store(placeOfWord(word) + row * sizeof(uint32_t), load<uint32_t>(source(row, word)) ^ flip);
    }
  }
}
