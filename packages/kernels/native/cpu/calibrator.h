#pragma once

#include "cpu/weights.h"
#include "runner/calibrator.h"

namespace slipstream::cpu {

class CpuCalibrator final : public Calibrator {
 public:
  CpuCalibrator(const Program& program, const Options& options, const Weights& weights, Kernels& kernels,
                const std::vector<Buffer>& buffers)
      : program_(program), options_(options), weights_(weights), kernels_(kernels), buffers_(buffers) {}

  void feed(std::vector<float> rows) override { fed_ = std::move(rows); }
  std::vector<float> readBuffer(int buffer, int rows) const override;
  FloatArrays fitPredictor(int operation, const FloatArrays& inputs, int rank) override;

  // Writes the rows that were fed in place of a step's embeddings. False if none were.
  bool writeFedRows(const Embed& embed, int rows);

 private:
  const Program& program_;
  const Options& options_;
  const Weights& weights_;
  Kernels& kernels_;
  const std::vector<Buffer>& buffers_;
  std::vector<float> fed_;
};

}  // namespace slipstream::cpu
