// Eight consecutive values of one row: what a thread handles outside the tensor cores, since it is 16 bytes of bf16.
#pragma once

#include "primitives.h"
#include "runner/floats.h"

namespace slipstream::cuda {

struct Octet {
  float values[8];

  SLIPSTREAM_DEVICE float& operator[](int i) { return values[i]; }
  SLIPSTREAM_DEVICE float operator[](int i) const { return values[i]; }

  // The second four values lie `gap` after the first.
  static SLIPSTREAM_DEVICE Octet load(const float* from, int gap = 4) {
    const float4 low = *reinterpret_cast<const float4*>(from), high = *reinterpret_cast<const float4*>(from + gap);
    return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
  }

  static SLIPSTREAM_DEVICE Octet fromPairs(uint4 pairs) {
    const uint32_t words[4] = {pairs.x, pairs.y, pairs.z, pairs.w};
    return of([&](int i) { return floatOf(i % 2 ? words[i / 2] & 0xffff0000 : words[i / 2] << 16); });
  }

  static SLIPSTREAM_DEVICE Octet loadBf16(const uint8_t* from) {
    return fromPairs(*reinterpret_cast<const uint4*>(from));
  }

  template <class ValueAt>
  static SLIPSTREAM_DEVICE Octet of(ValueAt valueAt) {
    Octet octet;
#pragma unroll
    for (int i = 0; i < 8; ++i) octet[i] = valueAt(i);
    return octet;
  }

  SLIPSTREAM_DEVICE void store(float* to) const {
    *reinterpret_cast<float4*>(to) = {values[0], values[1], values[2], values[3]};
    *reinterpret_cast<float4*>(to + 4) = {values[4], values[5], values[6], values[7]};
  }

  SLIPSTREAM_DEVICE void storeBf16(uint8_t* to) const {
    *reinterpret_cast<uint4*>(to) = {packPair(values[0], values[1]), packPair(values[2], values[3]),
                                     packPair(values[4], values[5]), packPair(values[6], values[7])};
  }

  SLIPSTREAM_DEVICE uint2 toFp8() const {
    return {packFp8(values[0], values[1]) | packFp8(values[2], values[3]) << 16,
            packFp8(values[4], values[5]) | packFp8(values[6], values[7]) << 16};
  }

  SLIPSTREAM_DEVICE void storeFp8(uint8_t* to) const { *reinterpret_cast<uint2*>(to) = toFp8(); }

  SLIPSTREAM_DEVICE Octet times(float factor) const {
    return of([&](int i) { return values[i] * factor; });
  }

  SLIPSTREAM_DEVICE Octet times(const Octet& factors) const {
    return of([&](int i) { return values[i] * factors[i]; });
  }

  SLIPSTREAM_DEVICE Octet plus(const Octet& other) const {
    return of([&](int i) { return values[i] + other[i]; });
  }

  SLIPSTREAM_DEVICE float sumOfSquares() const {
    float sum = 0;
#pragma unroll
    for (float value : values) sum = fmaf(value, value, sum);
    return sum;
  }

  SLIPSTREAM_DEVICE float greatestMagnitude() const {
    float greatest = 0;
#pragma unroll
    for (float value : values) greatest = fmaxf(greatest, fabsf(value));
    return greatest;
  }
};

}  // namespace slipstream::cuda
