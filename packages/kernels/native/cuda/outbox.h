// Pinned memory for what the host sends with one step. The card reads it later, so nothing moves until clear().
#pragma once

#include <algorithm>
#include <vector>

#include "cuda/gpu.h"
#include "runner/multiples.h"

namespace slipstream::cuda {

class Outbox {
 public:
  template <class T>
  const T* hold(const std::vector<T>& values) {
    const size_t bytes = roundUp(values.size() * sizeof(T), 16);
    if (usedBytes_ + bytes > capacityBytes_) {
      capacityBytes_ = std::max({kLeastBytes, 2 * capacityBytes_, bytes});
      buffers_.push_back(allocatePinned(capacityBytes_));
      usedBytes_ = 0;
    }
    T* held = reinterpret_cast<T*>(buffers_.back().get() + usedBytes_);
    std::ranges::copy(values, held);
    usedBytes_ += bytes;
    return held;
  }

  // Outgrown buffers are kept, since freeing pinned memory waits for the card; together they are under the last's size.
  void clear() { usedBytes_ = 0; }

 private:
  static constexpr size_t kLeastBytes = 1 << 20;

  std::vector<Memory> buffers_;
  size_t capacityBytes_ = 0;
  size_t usedBytes_ = 0;
};

}  // namespace slipstream::cuda
