#include "cpu/offload/dense_stream.h"

#include <algorithm>
#include <iterator>

namespace slipstream::cpu {

DenseStream::DenseStream(const Machinery& machinery, const std::vector<PackedMatrix>& pinned,
                         const std::vector<int>& order, RunLoader& loader, std::byte* scratch)
    : machinery_(machinery), pinned_(pinned), loader_(loader), scratch_(scratch) {
  std::ranges::copy_if(order, std::back_inserter(order_), [this](int matrix) { return streams(matrix); });
}

size_t DenseStream::bytesPerStep() const {
  size_t bytes = 0;
  for (const int matrix : order_) bytes += machinery_.layouts[matrix].bytes() - pinned_[matrix].bytes();
  return bytes;
}

void DenseStream::linear(int matrix, const LinearCall& call) {
  if (call.inputRows.empty()) return;
  if (!streams(matrix)) return machinery_.kernels.linear(call);
  if (!loader_.next() || loader_.next()->matrix != matrix) restartAt(matrix);
  --requested_;
  if (call.matrix.panels > 0) machinery_.kernels.linear(call);
  const PackedMatrix& layout = machinery_.layouts[matrix];
  for (int panel = call.matrix.panels; panel < layout.panels;) {
    const PackedMatrix run = layout.holding(panel, loader_.next()->panels, scratch_);
    loader_.loadNext(run);
    readAhead();
    machinery_.kernels.linear(call.continuedOn(run));
    panel += run.panels;
  }
}

// What was read ahead is of no use when a step leaves operations out, or multiplies the output layer twice.
void DenseStream::restartAt(int matrix) {
  loader_.discard();
  cursor_ = std::ranges::find(order_, matrix) - order_.begin();
  requested_ = 0;
  readAhead();
}

void DenseStream::readAhead() {
  for (; requested_ < order_.size() && loader_.reader().hasRoom(); ++requested_) {
    const int matrix = order_[cursor_];
    cursor_ = (cursor_ + 1) % order_.size();
    loader_.request(matrix, pinned_[matrix].panels, machinery_.layouts[matrix].panels);
  }
}

}  // namespace slipstream::cpu
