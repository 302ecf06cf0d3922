// How weights become integers. Both back ends hold these codes and scales, each in its own layout.
#pragma once

#include "runner/backend.h"
#include "runner/floats.h"

namespace slipstream {

// How one matrix is held when `asked` is the option. The output layer's errors go straight into the logits, so it
// keeps at least eight bits, and so do the embeddings tied to it. A table of positions is small and stays as stored.
inline Quantization matrixQuantization(const Program& program, int matrix, Quantization asked) {
  const Embed& embed = std::get<Embed>(program.operations.front());
  const bool isOutput = matrix == program.sample().matrix;
  if (matrix == embed.positions) return Quantization::none;
  if (asked == Quantization::fp8 && (isOutput || matrix == embed.tokens)) return Quantization::none;
  return asked == Quantization::int4 && isOutput ? Quantization::int8 : asked;
}

// Consecutive inputs of one output that share a scale. A short last group is padded with zeros.
constexpr int kGroupWeights = 32;

// Writes codes in [-2^(kBits-1), 2^(kBits-1)) and returns the bf16 scale: weight ≈ code × scale.
template <int kBits>
SLIPSTREAM_SHARED uint16_t quantizeGroup(const float* weights, int8_t* codes) {
  constexpr float kHalfRange = 1 << (kBits - 1);
  float extreme = 0;
  for (int i = 0; i < kGroupWeights; ++i) extreme = fabsf(weights[i]) > fabsf(extreme) ? weights[i] : extreme;
  const uint16_t scale = toBf16(extreme / -kHalfRange);
  const float inverse = fabsf(fromBf16(scale)) < 1e-30f ? 0 : 1 / fromBf16(scale);
  for (int i = 0; i < kGroupWeights; ++i) {
    codes[i] = int8_t(fminf(fmaxf(rintf(weights[i] * inverse), -kHalfRange), kHalfRange - 1));
  }
  return scale;
}

}  // namespace slipstream
