// Turns a program into kernel launches, fusing each norm, rotation and store into the product beside it.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "cuda/kv_cache.h"
#include "cuda/step_inputs.h"

namespace slipstream::cuda {

// What a launch needs to know of its step.
class Pass {
 public:
  Pass(const StepView& viewOf, Stream& streamOf, uint64_t* stamp, uint64_t* spareStamp)
      : view(viewOf), stream(streamOf), stamp_(stamp), spareStamp_(spareStamp) {}

  // An operation's first kernel notes its start.
  uint64_t* stamp() { return std::exchange(stamp_, spareStamp_); }

  const StepView& view;
  Stream& stream;

 private:
  uint64_t* stamp_;
  uint64_t* spareStamp_;
};

using Launch = std::function<void(Pass&)>;

struct LoweredProgram {
  std::vector<std::vector<Launch>> operations;
  std::vector<AttentionKind> attentionKinds;
  std::vector<int64_t> matrixBytes;
};

// What the launches refer to, and so what must outlive them.
struct Resources {
  const Card& card;
  Stream& stream;
  Heap& heap;
  KvCache& cache;
  const Slots& slots;
};

// Loads the weights too. Refuses a program whose operations do not stand in a transformer's order.
LoweredProgram lower(const Program& program, const Options& options, const Resources& resources);

}  // namespace slipstream::cuda
