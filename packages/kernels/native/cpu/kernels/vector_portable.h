// The vector layer in plain C++, for any processor. It also defines what the other layers must provide.
#pragma once

constexpr int kLanes = 4;
// The most rows whose sums fit in registers, with one sum an output and with two.
constexpr int kTileRows = 4;
constexpr int kByteTileRows = 2;

#include "cpu/kernels/vector_types.h"

// May round once or twice.
SLIPSTREAM_INLINE F32 multiplyAdd(F32 a, F32 b, F32 sum) { return a * b + sum; }

// To nearest, for magnitudes under 2^22.
SLIPSTREAM_INLINE I32 roundToInt(F32 value) { return I32(U32(value + 0x1.8p23f) - 0x4b400000); }

// Bit i is set where lane i is at least the limit.
SLIPSTREAM_INLINE uint32_t lanesAtLeast(F32 value, F32 limit) {
  const I32 bits = (value >= limit) & I32{1, 2, 4, 8};
  return bits[0] | bits[1] | bits[2] | bits[3];
}

SLIPSTREAM_INLINE I32 toLanes(Words value) { return __builtin_convertvector(value, I32); }
SLIPSTREAM_INLINE I32 toLanes(Bytes value) { return __builtin_convertvector(value, I32); }

// Each word holds an f16.
SLIPSTREAM_INLINE F32 fromHalves(Words value) {
  return F32{fromF16(value[0]), fromF16(value[1]), fromF16(value[2]), fromF16(value[3])};
}

// For values that fit.
SLIPSTREAM_INLINE Words toWords(I32 value) { return __builtin_convertvector(value, Words); }
SLIPSTREAM_INLINE Bytes toBytes(I32 value) { return __builtin_convertvector(value, Bytes); }

// Adds to each lane the dot product of its two words in `a` and in `b`. Sums that are not used may wrap.
SLIPSTREAM_INLINE I32 dotWords(I32 sum, I32 a, I32 b) {
  return I32(U32(sum) + U32((a << 16 >> 16) * (b << 16 >> 16)) + U32((a >> 16) * (b >> 16)));
}

// The dot product of one group of kBits-bit weights with signed bytes. A weight is held as its code plus an offset, and
// nibbles are never negative. The sum starts at `start` of the correction for that offset, and ends with `finish`.
template <int kBits>
struct ByteDot {
  static constexpr int kOffset = kBits == 4 ? 8 : 0;
  SLIPSTREAM_INLINE static int32_t start(int32_t correction) { return correction; }
  SLIPSTREAM_INLINE static I32 add(I32 sum, I32 weights, I32 inputs) {
    const auto even = [](I32 bytes) { return I16(bytes) << 8 >> 8; };
    const auto odd = [](I32 bytes) { return I16(bytes) >> 8; };
    const I32 pairs = I32(even(weights) * even(inputs) + odd(weights) * odd(inputs));
    return sum + (pairs << 16 >> 16) + (pairs >> 16);
  }
  SLIPSTREAM_INLINE static I32 finish(I32 sum) { return sum; }
};
