#include "cpu/slot.h"

#include <algorithm>

namespace slipstream::cpu {

Slot::Slot(const Admission& admission) : sampling_(admission.sampling), bannedTokens_(admission.bannedTokens) {
  for (const auto& [token, bias] : admission.logitBias) recordOf(token).bias += bias;
  if (!sampling_.penalises()) return;
  for (int i = 0; i < int(admission.history.size()); ++i) {
    Record& record = recordOf(admission.history[i]);
    if (i < admission.promptTokens) {
      record.inPrompt = true;
    } else {
      ++record.outputCount;
    }
  }
}

Slot::Record& Slot::recordOf(int32_t token) {
  const auto [entry, added] = recordIndex_.try_emplace(token, records_.size());
  if (added) records_.push_back({token});
  return records_[entry->second];
}

void Slot::adjust(float* logits, int position, std::span<const int32_t> drafts) const {
  const auto apply = [&](const Record& record) {
    const int count = record.outputCount + int(std::ranges::count(drafts, record.token));
    logits[record.token] = adjustLogit(sampling_, logits[record.token], record.bias, record.inPrompt, count);
  };
  for (const Record& record : records_) apply(record);
  for (auto draft = drafts.begin(); draft != drafts.end(); ++draft) {
    if (!recordIndex_.contains(*draft) && std::find(drafts.begin(), draft, *draft) == draft) apply({*draft});
  }
  if (position >= sampling_.bannedUntil) return;
  for (const int32_t token : bannedTokens_) logits[token] = -INFINITY;
}

void Slot::accept(int32_t token) {
  lastSampled_ = token;
  if (sampling_.penalises()) ++recordOf(token).outputCount;
}

}  // namespace slipstream::cpu
