// What each slot's sequence asked of the sampler, and what it has sampled so far.
#pragma once

#include <span>

#include "cuda/heap.h"
#include "cuda/kernels/sampler.h"
#include "cuda/outbox.h"
#include "runner/backend.h"

namespace slipstream::cuda {

class Slots {
 public:
  Slots(Heap& heap, int count, int vocabulary);

  // Takes effect in the stream's order.
  void admit(const Admission& admission, Stream& stream, Outbox& outbox);

  const SlotTables& tables() const { return tables_; }
  const Sampling& sampling(int slot) const { return settings_[slot].sampling; }
  bool marked(int slot) const { return settings_[slot].marked; }

 private:
  struct Settings {
    Sampling sampling;
    bool marked;
  };

  SlotTables tables_;
  std::vector<Settings> settings_;
  std::vector<uint32_t> marks_;  // one a token; zero between admissions
};

}  // namespace slipstream::cuda
