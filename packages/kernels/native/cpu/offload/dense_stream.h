// Multiplies by matrices of which only the first panels are pinned in memory. Every step reads the rest in the same
// order, where keeping what was used last would never hit. So they stream through a ring, which reads ahead across
// operations and steps, and each run is multiplied as it arrives.
#pragma once

#include "cpu/offload/run_loader.h"

namespace slipstream::cpu {

class DenseStream {
 public:
  // `order` lists the matrices that a step multiplies. `scratch` has room for any of the loader's runs.
  DenseStream(const Machinery& machinery, const std::vector<PackedMatrix>& pinned, const std::vector<int>& order,
              RunLoader& loader, std::byte* scratch);

  // The call's own matrix is the pinned share.
  void linear(int matrix, const LinearCall& call);

  size_t bytesPerStep() const;

 private:
  bool streams(int matrix) const { return pinned_[matrix].panels < machinery_.layouts[matrix].panels; }
  void restartAt(int matrix);
  void readAhead();

  const Machinery& machinery_;
  const std::vector<PackedMatrix>& pinned_;
  RunLoader& loader_;
  std::byte* const scratch_;
  std::vector<int> order_;  // those that stream
  size_t cursor_ = 0;       // in `order_`: the next to request
  size_t requested_ = 0;    // matrices that were requested and not yet begun
};

}  // namespace slipstream::cpu
