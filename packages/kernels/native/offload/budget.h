// Divides --weight-memory between a ring, the pinned share of the dense matrices, and the selectors' windows.
#pragma once

#include <cstddef>

#include "runner/backend.h"

namespace slipstream::offload {

struct Needs {
  size_t totalBytes = 0;         // with everything in memory
  size_t leastBytes = 0;         // what cannot come from disk, the least rings, and the least windows
  size_t denseBytes = 0;         // the matrices that every step multiplies
  size_t windowGrowthBytes = 0;  // from the least windows to windows that hold everything
};

// Each is on top of the least.
struct Shares {
  size_t ringBytes;
  size_t pinnedBytes;
  size_t windowBytes;
};

// Whether any weights are to stay on disk.
bool mustOffload(size_t totalBytes, const std::optional<OffloadOptions>& options);

// A dense matrix is needed by every token, so it is pinned before any window grows. Refuses a budget that is too small.
Shares divideBudget(const Needs& needs, const OffloadOptions& options);

}  // namespace slipstream::offload
