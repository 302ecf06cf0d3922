// A program as kernel launches, a stage for each operation. Norms, rotation and the KV store are fused into products.
#pragma once

#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "cuda/kernels/rows.h"
#include "cuda/kv_cache.h"
#include "cuda/offload/offload.h"
#include "cuda/step_inputs.h"

namespace slipstream::cuda {

// One step's way through the stages.
struct Pass {
  const StepView& view;
  Stream& stream;
  int rows;             // all of the step's, until only those with outputs are left
  bool samples = true;  // or the step stops at its logits, to wait for masks
  bool gathered = false;
  Residual residual = {};
  // The RMS norm of the stage that runs next, if it has one, and whether the last stage has already applied this one's.
  const float* nextNormWeights = nullptr;
  bool normApplied = false;
  uint64_t* ownStamp = nullptr;
  uint64_t* spareStamp = nullptr;

  // A stage's first kernel notes its start.
  uint64_t* stamp() { return std::exchange(ownStamp, spareStamp); }
};

struct Stage {
  std::function<void(Pass&)> launch;
  const float* normWeights = nullptr;  // where the stage before can apply its norm for it
};

struct Stages {
  std::vector<Stage> stages;
  size_t tail;  // from this stage on, after the last attention, only rows with outputs matter
  std::vector<AttentionKind> attentionKinds;
  std::vector<int64_t> matrixBytes;
  // Ends a pass that did not sample. The masks are in pinned memory.
  std::function<void(Pass&, std::span<const int32_t> masks)> sampleMasked;
};

// What the stages refer to, and so what must outlive them.
struct Resources {
  const Card& card;
  Stream& stream;
  Heap& heap;
  KvCache& cache;
  const Slots& slots;
  Offload* offload;  // where the weights have a budget
};

// Loads the weights too. Refuses a program whose operations do not stand in a transformer's order.
Stages buildStages(const Program& program, const Options& options, const Resources& resources);

}  // namespace slipstream::cuda
