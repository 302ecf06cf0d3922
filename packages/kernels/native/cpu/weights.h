// A program's weights, read and packed by all threads.
#pragma once

#include <vector>

#include "cpu/kernels.h"
#include "cpu/pages.h"

namespace slipstream::cpu {

class Weights {
 public:
  Weights(const Program& program, Quantization quantization, Kernels& kernels, ThreadPool& pool);

  const std::vector<PackedMatrix>& matrices() const { return matrices_; }
  const float* vector(std::optional<int> id) const { return id ? vectors_[*id].data() : nullptr; }
  std::optional<BoundNorm> bind(const std::optional<Norm>& norm) const;

 private:
  void allocate(const Program& program, Quantization quantization, const Kernels& kernels);

  Pages pages_;
  std::vector<PackedMatrix> matrices_;
  std::vector<std::vector<float>> vectors_;
};

}  // namespace slipstream::cpu
