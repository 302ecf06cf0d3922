#include "cpu/weights.h"

#include <algorithm>
#include <stdexcept>

#include "cpu/free_memory.h"
#include "runner/quantize.h"
#include "runner/tensor_reader.h"

namespace slipstream::cpu {
namespace {

Format formatOf(StoredType type, Quantization quantization) {
  if (quantization == Quantization::int8) return Format::int8;
  if (quantization == Quantization::int4) return Format::int4;
  if (quantization == Quantization::fp8) return Format::fp8;
  return type == StoredType::f32 ? Format::float32 : Format::int16;
}

// Some rows of a tensor, few enough to stay in cache between being read and being packed.
struct Piece {
  int matrix;
  const Tensor* tensor;
  int firstRow;
  int rows;
  int firstOutput;
};

std::vector<Piece> cutIntoPieces(const Program& program) {
  constexpr size_t kPieceBytes = 256 << 10;
  constexpr int kTransposedRows = 512;  // a transposed piece takes one read for each column, however narrow it is
  std::vector<Piece> pieces;
  for (int matrix = 0; matrix < int(program.matrices.size()); ++matrix) {
    int partOutput = 0;
    for (const Tensor& tensor : program.matrices[matrix].parts) {
      const auto* file = std::get_if<FileSource>(&tensor.source);
      const int fitting = int(divideUp(kPieceBytes, tensor.columns * storedBytes(tensor.type)));
      const int rows = file && file->transposed ? kTransposedRows : roundUp(fitting, kRowPadding);
      for (int row = 0; row < tensor.rows; row += rows) {
        pieces.push_back({matrix, &tensor, row, std::min(rows, tensor.rows - row), partOutput + row});
      }
      partOutput += tensor.rows;
    }
  }
  return pieces;
}

}  // namespace

Weights::Weights(const Program& program, Quantization quantization, Kernels& kernels, ThreadPool& pool) {
  allocate(program, quantization, kernels);
  const std::vector<Piece> pieces = cutIntoPieces(program);
  std::vector<Scratch> scratch(pool.threads());
  pool.forEach(int(pieces.size()), [&](int task, int thread) {
    const auto& [matrix, tensor, firstRow, rows, firstOutput] = pieces[task];
    std::byte* stored = scratch[thread].reserve<std::byte>(size_t(rows) * tensor->columns * storedBytes(tensor->type));
    readRows(*tensor, firstRow, rows, stored);
    kernels.pack(matrices_[matrix], firstOutput, rows, tensor->type, stored, thread);
  });
  for (const Vector& vector : program.vectors) {
    std::vector<float>& values = vectors_.emplace_back(readVector(vector));
    values.resize(values.size() + kRowPadding);
  }
}

void Weights::allocate(const Program& program, Quantization quantization, const Kernels& kernels) {
  size_t bytes = 0;
  for (int id = 0; id < int(program.matrices.size()); ++id) {
    const Matrix& matrix = program.matrices[id];
    const Format format = formatOf(matrix.type(), matrixQuantization(program, id, quantization));
    matrices_.push_back(kernels.layOut(format, matrix.rows(), matrix.columns()));
    bytes += roundUp(matrices_.back().bytes(), kCacheLineBytes);
  }
  if (const size_t available = freeMemoryBytes(); bytes > available) {
    throw std::runtime_error("the weights need " + std::to_string(bytes >> 20) + " MiB of memory and only " +
                             std::to_string(available >> 20) + " MiB is free: quantise them, or use a smaller model");
  }
  pages_ = Pages(bytes);
  std::byte* next = pages_.data();
  for (PackedMatrix& matrix : matrices_) {
    matrix.data = next;
    next += roundUp(matrix.bytes(), kCacheLineBytes);
  }
}

std::optional<BoundNorm> Weights::bind(const std::optional<Norm>& norm) const {
  if (!norm) return std::nullopt;
  return BoundNorm{norm->kind, vector(norm->weight), vector(norm->bias), norm->epsilon};
}

}  // namespace slipstream::cpu
