// Sampling and scoring, as runner/sampling.h defines them, with no sort and with every sum in a fixed order.
#pragma once

#include "cuda/gpu.h"
#include "runner/sampling.h"

namespace slipstream::cuda {

// A token's mark holds all that a slot knows of it.
constexpr uint32_t kCountMask = (1 << 20) - 1;  // its count in the output, which saturates
constexpr uint32_t kInPrompt = 1 << 20;
constexpr uint32_t kBanned = 1 << 21;
constexpr int kBiasShift = 22;  // an index into the slot's biases, of which the first is zero
constexpr int kSlotBiases = 1024;
static_assert(kMaxLogitBias < kSlotBiases);

SLIPSTREAM_SHARED uint32_t counted(uint32_t mark) { return mark + ((mark & kCountMask) < kCountMask); }

struct SlotTables {
  int32_t* lastTokens;  // [slot]
  uint32_t* marks;      // [slot][token]
  float* biases;        // [slot][index]
  int vocabulary;
};

struct TokenMark {
  int32_t token;
  uint32_t mark;
};

struct MarkArguments {
  const TokenMark* entries;
  int count;
  uint32_t* marks;  // one slot's, cleared
};

void launchMark(Stream& stream, const MarkArguments& arguments);

constexpr int kNoMask = -1;

struct OutputRequest {
  Sampling sampling;
  int slot;
  int marked;     // whether the slot's marks apply
  int row;        // of its input token
  int position;   // of the token that it gives
  int target;     // or kSample
  int drafts;     // how many of the span's sampled outputs come before it
  int followers;  // and after it
  int mask;       // its row of the step's masks, or kNoMask
};

// Where a step's results go: pinned memory, which the host reads once the step is done.
struct OutputTable {
  int count;
  int topStride;
  int32_t* tokens;
  float* logprobs;
  int32_t* topTokens;
  float* topLogprobs;
};

struct Candidate {
  float value;
  int32_t token;
};

// The first pass summarises each slice of the vocabulary.
constexpr int kSliceTokens = 4096;

struct SliceSummary {
  Candidate likeliest;  // by the model's own logits
  float likeliestMass;  // relative to that
  float greatest;       // adjusted logit
  float mass;           // at the temperature, relative to that
  Candidate winner;     // by score + noise, relative to that
};

struct SamplerArguments {
  uint64_t* stamp;
  const OutputTable* table;
  const OutputRequest* requests;
  const int32_t* inputTokens;
  const float* logits;
  int logitStride;
  const int32_t* masks;  // [masked output][word], or null in a step that has none
  SlotTables slots;
  SliceSummary* summaries;  // [output][slice]
  int32_t* chosen;          // [output]
};

// `outputs` may be more than the table's count.
void launchSampler(Stream& stream, const SamplerArguments& arguments, int outputs);

}  // namespace slipstream::cuda
