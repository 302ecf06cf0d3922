#include "cuda/slots.h"

namespace slipstream::cuda {

Slots::Slots(Heap& heap, int count, int vocabulary)
    : tables_{heap.zeros<int32_t>(count), heap.uncleared<uint32_t>(size_t(count) * vocabulary),
              heap.zeros<float>(size_t(count) * kSlotBiases), vocabulary},
      settings_(count),
      marks_(vocabulary) {}

void Slots::admit(const Admission& admission, Stream& stream, Outbox& outbox) {
  const bool penalises = admission.sampling.penalises();
  const bool marked = penalises || !admission.logitBias.empty() || !admission.bannedTokens.empty();
  settings_[admission.slot] = {admission.sampling, marked};
  if (!marked) return;

  std::vector<TokenMark> entries;
  const auto markOf = [&](int32_t token) -> uint32_t& {
    if (marks_[token] == 0) entries.push_back({token, 0});
    return marks_[token];
  };
  for (int i = 0; penalises && i < int(admission.history.size()); ++i) {
    uint32_t& mark = markOf(admission.history[i]);
    mark = i < admission.promptTokens ? mark | kInPrompt : counted(mark);
  }
  for (int32_t token : admission.bannedTokens) markOf(token) |= kBanned;
  std::vector<float> biases = {0};
  for (const TokenBias& entry : admission.logitBias) {
    markOf(entry.token) |= biases.size() << kBiasShift;
    biases.push_back(entry.bias);
  }
  for (TokenMark& entry : entries) std::swap(entry.mark, marks_[entry.token]);

  uint32_t* marks = tables_.marks + size_t(admission.slot) * tables_.vocabulary;
  stream.fill(marks, 0, tables_.vocabulary * sizeof(uint32_t));
  if (!entries.empty()) launchMark(stream, {outbox.hold(entries), int(entries.size()), marks});
  if (biases.size() > 1)
    stream.copy(tables_.biases + admission.slot * kSlotBiases, outbox.hold(biases), biases.size() * sizeof(float));
}

}  // namespace slipstream::cuda
