// Keeps a reader busy with the matrices that every step reads in the same order, across operations and across steps.
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

namespace slipstream::offload {

// A Loader has hasRoom() and discard(), as a BundleReader does.
template <typename Loader>
class ReadAhead {
 public:
  // `request` asks the loader for what streams of a matrix in `order`.
  ReadAhead(Loader& loader, std::vector<int> order, std::function<void(int)> request)
      : loader_(loader), order_(std::move(order)), request_(std::move(request)) {}

  const std::vector<int>& order() const { return order_; }

  // Makes this matrix the next that the loader gives. What was read ahead is of no use when a step leaves operations
  // out, or multiplies the output layer twice.
  void begin(int matrix) {
    if (requested_ == 0 || order_[next_] != matrix) {
      loader_.discard();
      next_ = std::ranges::find(order_, matrix) - order_.begin();
      requested_ = 0;
      topUp();
    }
    next_ = (next_ + 1) % order_.size();
    --requested_;
  }

  // For whenever the loader has given back some of its ring.
  void topUp() {
    while (requested_ < order_.size() && loader_.hasRoom()) request_(order_[(next_ + requested_++) % order_.size()]);
  }

 private:
  Loader& loader_;
  const std::vector<int> order_;
  const std::function<void(int)> request_;
  size_t next_ = 0;       // in the order: the first that has not begun
  size_t requested_ = 0;  // from that one on
};

}  // namespace slipstream::offload
