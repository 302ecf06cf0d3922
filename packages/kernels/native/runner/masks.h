// Token masks, which reach a step after it was submitted. src/runner.ts defines them.
#pragma once

#include <cstdint>
#include <deque>
#include <future>
#include <span>
#include <vector>

#include "runner/require.h"
#include "runner/step.h"

namespace slipstream {

// The submitting thread's end of the masks that steps still lack. Destroying it makes a step that waits throw.
class AwaitedMasks {
 public:
  explicit AwaitedMasks(int vocabularySize) : vocabularySize_(vocabularySize) {}

  void expect(Step& step) {
    if (step.plan.maskedOutputs.empty()) return;
    awaited_.push_back({step.plan.maskedOutputs.size(), {}});
    step.masks = awaited_.back().promise.get_future();
  }

  // A refusal throws std::invalid_argument and changes nothing.
  void supply(std::vector<int32_t> masks) {
    require(!awaited_.empty(), "no step waits for masks");
    const size_t words = maskWords(vocabularySize_);
    requireEqual("the number of mask words", masks.size(), awaited_.front().count * words);
    for (size_t first = 0; first < masks.size(); first += words) {
      const auto mask = std::span(masks).subspan(first, words);
      mask.back() &= int32_t(~0u >> (words * kMaskWordBits - vocabularySize_));
      require(std::ranges::any_of(mask, [](int32_t word) { return word != 0; }), "a mask allows no token");
    }
    awaited_.front().promise.set_value(std::move(masks));
    awaited_.pop_front();
  }

 private:
  struct Awaited {
    size_t count;
    std::promise<std::vector<int32_t>> promise;
  };

  const int vocabularySize_;
  std::deque<Awaited> awaited_;
};

}  // namespace slipstream
