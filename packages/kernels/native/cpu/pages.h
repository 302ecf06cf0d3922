// Large allocations, straight from the operating system.
#pragma once

#include <cstddef>
#include <utility>

#include "runner/multiples.h"

namespace slipstream::cpu {

constexpr size_t kCacheLineBytes = 64;

enum class PageSize { huge, small };

// Zeroed memory that becomes resident only as it is touched, by default in huge pages where it spans any.
class Pages {
 public:
  Pages() = default;
  explicit Pages(size_t bytes, PageSize pageSize = PageSize::huge);
  Pages(Pages&& other) noexcept { *this = std::move(other); }
  Pages& operator=(Pages&& other) noexcept;
  ~Pages();

  template <typename T = std::byte>
  T* data() const {
    return static_cast<T*>(data_);
  }
  size_t size() const { return size_; }

 private:
  void* mapping_ = nullptr;
  size_t mappedBytes_ = 0;
  void* data_ = nullptr;
  size_t size_ = 0;
};

// Working memory that grows to its largest use. Its contents do not outlast the next `reserve`.
class Scratch {
 public:
  template <typename T>
  T* reserve(size_t count) {
    if (count * sizeof(T) > pages_.size()) pages_ = Pages(2 * count * sizeof(T));
    return pages_.data<T>();
  }

 private:
  Pages pages_;
};

}  // namespace slipstream::cpu
