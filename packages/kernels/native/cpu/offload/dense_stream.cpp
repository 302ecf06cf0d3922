#include "cpu/offload/dense_stream.h"

namespace slipstream::cpu {

DenseStream::DenseStream(const Machinery& machinery, const std::vector<PackedMatrix>& pinned,
                         const std::vector<int>& order, RunLoader& loader, std::byte* scratch)
    : machinery_(machinery),
      pinned_(pinned),
      loader_(loader),
      scratch_(scratch),
      readAhead_(loader, streaming(order), [this](int matrix) {
        loader_.request(matrix, pinned_[matrix].panels, machinery_.layouts[matrix].panels);
      }) {}

std::vector<int> DenseStream::streaming(std::vector<int> matrices) const {
  std::erase_if(matrices, [this](int matrix) { return !streams(matrix); });
  return matrices;
}

size_t DenseStream::bytesPerStep() const {
  size_t bytes = 0;
  for (const int matrix : readAhead_.order()) bytes += machinery_.layouts[matrix].bytes() - pinned_[matrix].bytes();
  return bytes;
}

void DenseStream::linear(int matrix, const LinearCall& call) {
  if (call.inputRows.empty()) return;
  if (!streams(matrix)) return machinery_.kernels.linear(call);
  readAhead_.begin(matrix);
  if (call.matrix.panels > 0) machinery_.kernels.linear(call);
  const PackedMatrix& layout = machinery_.layouts[matrix];
  for (int panel = call.matrix.panels; panel < layout.panels;) {
    const PackedMatrix run = layout.holding(panel, loader_.next()->panels, scratch_);
    loader_.loadNext(run);
    readAhead_.topUp();
    machinery_.kernels.linear(call.continuedOn(run));
    panel += run.panels;
  }
}

}  // namespace slipstream::cpu
