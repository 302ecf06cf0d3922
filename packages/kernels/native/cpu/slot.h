// What the sampler remembers of one sequence between steps.
#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "runner/step.h"

namespace slipstream::cpu {

class Slot {
 public:
  Slot() = default;
  explicit Slot(const Admission& admission);

  const Sampling& sampling() const { return sampling_; }
  int32_t lastSampled() const { return lastSampled_; }

  // Applies the bias, penalties and bans for the token at `position`, with `drafts` counted as output.
  void adjust(float* logits, int position, std::span<const int32_t> drafts) const;
  void accept(int32_t token);

 private:
  struct Record {
    int32_t token;
    float bias = 0;
    bool inPrompt = false;
    int outputCount = 0;
  };

  Record& recordOf(int32_t token);

  Sampling sampling_{};
  std::vector<int32_t> bannedTokens_;
  // Only for the tokens whose logits change.
  std::vector<Record> records_;
  std::unordered_map<int32_t, size_t> recordIndex_;
  int32_t lastSampled_ = 0;
};

}  // namespace slipstream::cpu
