// Brings a program's weights onto the card. It holds its staging memory until it is destroyed.
#pragma once

#include <map>

#include "cuda/axis.h"
#include "cuda/heap.h"
#include "runner/backend.h"

namespace slipstream::cuda {

class WeightLoader {
 public:
  // Refuses weights that cannot fit, before it reads any.
  WeightLoader(const Program& program, const Options& options, Stream& stream, Heap& heap);

  PackedMatrix matrix(int id, const Axis& rows);
  // Matrices of one shape and format, in one allocation: the driver would round up each of thousands.
  std::vector<PackedMatrix> matrices(const std::vector<int>& ids, const Axis& rows);
  const float* vector(std::optional<int> id, const Axis& axis);
  const std::vector<int64_t>& matrixBytes() const { return matrixBytes_; }

 private:
  // A thread's path from the disk to the card.
  struct Lane {
    Memory buffer;
    Stream stream;
  };

  Format formatOf(int id) const;
  void stage(const Matrix& matrix);

  const Program& program_;
  const Options& options_;
  Stream& stream_;
  Heap& heap_;
  Memory staging_;
  size_t pieceBytes_ = 0;
  std::vector<Lane> lanes_;
  std::map<std::pair<int, Axis>, PackedMatrix> packed_;
  std::vector<int64_t> matrixBytes_;
};

}  // namespace slipstream::cuda
