// Multiplies by matrices of which only the first panels are pinned in memory. Every step reads the rest in the same
// order, where keeping what was used last would never hit. So they stream through a ring, which reads ahead across
// operations and steps, and each run is multiplied as it arrives.
#pragma once

#include "cpu/offload/run_loader.h"
#include "offload/read_ahead.h"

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
  std::vector<int> streaming(std::vector<int> matrices) const;

  const Machinery& machinery_;
  const std::vector<PackedMatrix>& pinned_;
  RunLoader& loader_;
  std::byte* const scratch_;
  offload::ReadAhead<RunLoader> readAhead_;
};

}  // namespace slipstream::cpu
