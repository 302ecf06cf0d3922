// Device memory that lives as long as the back end.
#pragma once

#include <algorithm>
#include <vector>

#include "cuda/gpu.h"

namespace slipstream::cuda {

class Heap {
 public:
  explicit Heap(Stream& stream) : stream_(stream) {}

  template <class T>
  T* zeros(size_t count) {
    T* data = uncleared<T>(count);
    stream_.fill(data, 0, count * sizeof(T));
    return data;
  }

  template <class T>
  T* copyOf(const std::vector<T>& values) {
    T* data = uncleared<T>(values.size());
    stream_.copy(data, values.data(), values.size() * sizeof(T));
    return data;
  }

  template <class T>
  T* uncleared(size_t count) {
    return reinterpret_cast<T*>(owned_.emplace_back(allocateDevice(std::max<size_t>(count, 1) * sizeof(T))).get());
  }

 private:
  Stream& stream_;
  std::vector<Memory> owned_;
};

}  // namespace slipstream::cuda
