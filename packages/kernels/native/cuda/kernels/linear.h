// The matrix product, for one row or thousands: y = scale(row) × (matrix · input) + bias, and then an epilogue.
//
// RMS norm needs no kernel of its own. The product that updates the residual also writes it times the next norm's
// weights, with each panel's sum of squares; the next product takes its rows' scales from those sums.
#pragma once

#include "cuda/gpu.h"
#include "cuda/kernels/heads.h"
#include "cuda/layout.h"
#include "runner/program.h"

namespace slipstream::cuda {

// Sums of squares: [four panels][row][panel].
struct Squares {
  static constexpr int kPanels = 4;

  float* data;
  int rowCapacity;

  SLIPSTREAM_SHARED float* at(int row, unsigned panel) const {
    return data + (size_t(panel / kPanels) * rowCapacity + row) * kPanels + panel % kPanels;
  }
};

struct RowScaling {
  const float* fp8Scales;  // or null
  Squares squares;         // with null data where the input needs no norm
  int width;
  float epsilon;
};

struct Epilogue {
  enum class Kind {
    logits,    // floats = y
    activate,  // operand = activation(y)
    gate,      // operand = activation(even y) × odd y
    residual,  // floats += y; and where there are normWeights, operand = floats × normWeights, with its squares
    heads,     // rotated and stored
  };

  Kind kind;
  const float* bias;  // or null
  Activation activation;
  float* floats;  // [row][the matrix's outputs]
  Operand operand;
  const float* normWeights;
  Squares squares;
  HeadStore heads;
};

struct Product {
  uint64_t* stamp;
  PackedMatrix matrix;
  Operand input;
  int rows;  // 8, 16 or a multiple of 32
  RowScaling scaling;
  Epilogue epilogue;
};

template <Format kFormat>
void launchLinearAs(Stream& stream, const Card& card, const Product& product);

extern template void launchLinearAs<Format::bf16>(Stream&, const Card&, const Product&);
extern template void launchLinearAs<Format::int8>(Stream&, const Card&, const Product&);
extern template void launchLinearAs<Format::int4>(Stream&, const Card&, const Product&);
extern template void launchLinearAs<Format::fp8>(Stream&, const Card&, const Product&);

inline void launchLinear(Stream& stream, const Card& card, const Product& product) {
  switch (product.matrix.format) {
    case Format::bf16:
      return launchLinearAs<Format::bf16>(stream, card, product);
    case Format::int8:
      return launchLinearAs<Format::int8>(stream, card, product);
    case Format::int4:
      return launchLinearAs<Format::int4>(stream, card, product);
    case Format::fp8:
      return launchLinearAs<Format::fp8>(stream, card, product);
  }
}

}  // namespace slipstream::cuda
