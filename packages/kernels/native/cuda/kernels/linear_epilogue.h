// What becomes of a tile's sums. Whatever the tile, a thread finishes eight outputs of one row with the same code.
#pragma once

#include "cuda/kernels/head_octets.h"
#include "cuda/kernels/linear_tile.h"
#include "cuda/kernels/threads.h"

namespace slipstream::cuda {

constexpr int kPanelOctets = kPanelOutputs / 8;
constexpr int kPassRows = kGroupThreads / kPanelOctets;

SLIPSTREAM_DEVICE float activate(Activation activation, float x) {
  constexpr float kLog2E = 1.44269504f;
  // GELU's 0.5 (1 + tanh u) is the logistic function of 2u.
  const float gate = activation == Activation::geluTanh ? x * fmaf(x * x, 0.0713548163f, 1.59576912f) : x;
  const float smooth = x * fastReciprocal(1 + fastExp2(gate * -kLog2E));
  return activation == Activation::none ? x : activation == Activation::relu ? fmaxf(x, 0) : smooth;
}

SLIPSTREAM_DEVICE float rowScale(const RowScaling& scaling, int row) {
  constexpr int kBatchPanels = 64;
  const float scale = scaling.fp8Scales ? scaling.fp8Scales[row] : 1;
  if (!scaling.squares.data) return scale;
  const int panels = divideUp(scaling.width, kPanelOutputs);
  float total = 0;
  for (int first = 0; first < panels; first += kBatchPanels) {
    float4 loaded[kBatchPanels / 4];
#pragma unroll
    for (int i = 0; i < kBatchPanels / 4; ++i) {
      const int panel = first + 4 * i;
      loaded[i] = panel < panels ? *reinterpret_cast<const float4*>(scaling.squares.at(row, panel)) : float4{};
    }
#pragma unroll
    for (const float4& four : loaded) total += (four.x + four.y) + (four.z + four.w);
  }
  return scale * rsqrtf(total / scaling.width + scaling.epsilon);
}

// What an octet needs from global memory, fetched well before its sums are ready.
struct Fetched {
  Octet octet;  // the residual, or the rotations
  int cacheToken;
};

SLIPSTREAM_DEVICE void fetch(Fetched& fetched, const Product& product, int row, int column) {
  const Epilogue& epilogue = product.epilogue;
  if (epilogue.kind == Epilogue::Kind::residual) {
    fetched.octet = Octet::load(epilogue.floats + size_t(row) * product.matrix.outputs + column);
  } else if (epilogue.kind == Epilogue::Kind::heads) {
    const HeadPlace place(epilogue.heads, column);
    fetched.cacheToken = epilogue.heads.cacheTokens[row];
    if (place.rotates(epilogue.heads)) fetched.octet = place.loadRotations(epilogue.heads, row);
  }
}

SLIPSTREAM_DEVICE void finishOctet(const Product& product, const Octet& y, const Fetched& fetched,
                                   const float* normWeights, int row, int column) {
  const Epilogue& epilogue = product.epilogue;
  float* floats = epilogue.floats + size_t(row) * product.matrix.outputs + column;
  if (epilogue.kind == Epilogue::Kind::gate) {
    const auto gated = [&](int i) { return activate(epilogue.activation, y[i]) * y[i + 1]; };
    *reinterpret_cast<uint2*>(epilogue.operand.at(row, column)) = {packPair(gated(0), gated(2)),
                                                                   packPair(gated(4), gated(6))};
  } else if (epilogue.kind == Epilogue::Kind::residual) {
    const Octet sum = fetched.octet.plus(y);
    sum.store(floats);
    if (!epilogue.normWeights) return;
    sum.times(Octet::load(normWeights)).storeBf16(epilogue.operand.at(row, column * 2));
    const float squares = reduceLanes(sum.sumOfSquares(), kPanelOctets, Add{});
    if (column % kPanelOutputs == 0) *epilogue.squares.at(row, column / kPanelOutputs) = squares;
  } else if (epilogue.kind == Epilogue::Kind::heads) {
    const HeadPlace place(epilogue.heads, column);
    place.storeBf16(epilogue.heads, row, fetched.cacheToken,
                    place.rotates(epilogue.heads) ? rotate(y, fetched.octet) : y);
  } else if (epilogue.kind == Epilogue::Kind::activate) {
    const Octet activated = epilogue.activation == Activation::none
                                ? y
                                : Octet::of([&](int i) { return activate(epilogue.activation, y[i]); });
    activated.storeBf16(epilogue.operand.at(row, column * 2));
  } else {
    y.store(floats);
  }
}

// One thread's part in finishing its warpgroup's panel of a tile.
template <class T>
class PanelFinisher {
 public:
  SLIPSTREAM_DEVICE PanelFinisher(const Product& product, typename T::Scratch& scratch, TilePlace place, int group)
      : product_(product),
        scratch_(scratch),
        group_(group),
        firstRow_(place.firstRow),
        firstColumn_((place.firstPanel + group) * kPanelOutputs) {}

  // Reads only weights, so it can run before the previous kernel has ended.
  SLIPSTREAM_DEVICE void loadColumns() {
    if (thread() >= kPanelOutputs) return;
    const auto valueOr = [&](const float* values, float absent) {
      return values ? values[firstColumn_ + thread()] : absent;
    };
    const float bias = valueOr(product_.epilogue.bias, 0), scale = valueOr(product_.matrix.outputScales, 1);
    own().normWeights[thread()] = valueOr(product_.epilogue.normWeights, 0);
    own().bias[thread()] = bias;
    own().outputScales[thread()] = scale;
  }

  SLIPSTREAM_DEVICE void loadRows() {
    if constexpr (kFetchesEarly) fetchSlab(0);
    const int row = firstRow_ + threadIdx.x;
    if (threadIdx.x >= T::kRows || row >= product_.rows) return;
    scratch_.rowScales[threadIdx.x] = rowScale(product_.scaling, row);
    if (!kFetchesEarly && product_.epilogue.kind == Epilogue::Kind::residual) {
      const int tileColumn = firstColumn_ - group_ * kPanelOutputs;
      prefetch(product_.epilogue.floats + size_t(row) * product_.matrix.outputs + tileColumn,
               T::kGroups * kPanelOutputs * sizeof(float));
    }
  }

  SLIPSTREAM_DEVICE void finish(const float (&sums)[T::kSums]) {
    if constexpr (!kFetchesEarly) fetchSlab(0);
    const int rows = min(T::kRows, product_.rows - firstRow_);
#pragma unroll 1
    for (int slabRow = 0; slabRow < rows; slabRow += T::kSlabRows) {
      Fetched current[kPasses];
#pragma unroll
      for (int pass = 0; pass < kPasses; ++pass) current[pass] = next_[pass];
      if (T::kRows > T::kSlabRows && slabRow + T::kSlabRows < rows) fetchSlab(slabRow + T::kSlabRows);
      if (slabRow > 0) syncThreads(kFirstGroupBarrier + group_, kGroupThreads);
      writeSlab(sums, slabRow);
      // The first time, this also waits for the row scales of the other warpgroup.
      syncThreads(slabRow == 0 ? kReadersBarrier : kFirstGroupBarrier + group_,
                  slabRow == 0 ? T::kReaders : kGroupThreads);
#pragma unroll
      for (int pass = 0; pass < kPasses; ++pass) {
        if (slabRow + rowInSlab(pass) < rows) finishPass(current[pass], slabRow, pass);
      }
    }
    syncThreads(kReadersBarrier, T::kReaders);
  }

 private:
  static constexpr int kPasses = divideUp(T::kSlabRows, kPassRows);
  static constexpr bool kFetchesEarly = T::kRows <= 64;
  static constexpr int kReadersBarrier = 1, kFirstGroupBarrier = 2;

  SLIPSTREAM_DEVICE int thread() const { return threadIdx.x % kGroupThreads; }
  SLIPSTREAM_DEVICE int rowInSlab(int pass) const { return pass * kPassRows + thread() / kPanelOctets; }
  SLIPSTREAM_DEVICE int columnInPanel() const { return thread() % kPanelOctets * 8; }
  SLIPSTREAM_DEVICE typename T::PerGroup& own() const { return scratch_.groups[group_]; }

  SLIPSTREAM_DEVICE void fetchSlab(int slabRow) {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const int row = firstRow_ + slabRow + rowInSlab(pass);
      if (row < product_.rows) fetch(next_[pass], product_, row, firstColumn_ + columnInPanel());
    }
  }

  // Registers have no run-time index, so every slab has its own branch.
  SLIPSTREAM_DEVICE void writeSlab(const float (&sums)[T::kSums], int slabRow) {
    const int lane = thread() % 32;
    float* corner = own().slab + lane % 4 * 2 * T::kSlabStride + thread() / 32 * 16 + lane / 4;
#pragma unroll
    for (int first = 0; first < T::kRows; first += T::kSlabRows) {
      if (first != slabRow) continue;
#pragma unroll
      for (int i = 0; i < T::kSlabRows / 2; ++i) {
        corner[(i / 4 * 8 + i % 2) * T::kSlabStride + i / 2 % 2 * 8] = sums[first / 2 + i];
      }
    }
  }

  SLIPSTREAM_DEVICE void finishPass(const Fetched& fetched, int slabRow, int pass) {
    const int column = columnInPanel(), row = slabRow + rowInSlab(pass);
    Octet y = Octet::load(own().slab + rowInSlab(pass) * T::kSlabStride + column).times(scratch_.rowScales[row]);
    if constexpr (T::kFormat == Format::fp8) y = y.times(Octet::load(own().outputScales + column));
    if (product_.epilogue.bias) y = y.plus(Octet::load(own().bias + column));
    finishOctet(product_, y, fetched, own().normWeights + column, firstRow_ + row, firstColumn_ + column);
  }

  const Product& product_;
  typename T::Scratch& scratch_;
  const int group_, firstRow_, firstColumn_;
  Fetched next_[kPasses] = {};
};

}  // namespace slipstream::cuda
