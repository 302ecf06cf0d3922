// A ReLU layer, neuron by neuron. Each output adds the bias, then its row's own neurons in ascending order. A neuron
// that a row does not use is never multiplied in, so neither the other rows nor what is held can change a bit.
#pragma once

class Neurons final : public NeuronKernels {
 public:
  explicit Neurons(Workspace& workspace) : workspace_(workspace) {}

  std::span<const int32_t> begin(const NeuronCall& call) override {
    const NeuronLayout& layout = call.layout;
    if (layout.up) inputs_ = rowsIn(normed_, call.rows.size(), layout.up->width);
    for (size_t i = 0; i < call.rows.size(); ++i) {
      const int row = call.rows[i];
      if (layout.up) normalise(call.up.norm, call.up.input.row(row), layout.up->width, inputs_.row(i));
      float* output = call.output.row(row);
      for (int column = 0; call.bias && column < layout.down.width; ++column) output[column] += call.bias[column];
    }
    return listUsed(call);
  }

  void add(const NeuronCall& call, std::span<const HeldNeuron> neurons) override {
    if (neurons.empty() || call.rows.empty()) return;
    if (call.layout.up) withRowCodec(call.layout.up->type, [&]<typename C>(C) { activateAll<C>(call, neurons); });
    withRowCodec(call.layout.down.type, [&]<typename C>(C) { addAll<C>(call, neurons); });
  }

  FloatArrays fitPredictor(const PredictorCall& call) override { return PredictorFit(call, workspace_.pool).run(); }

 private:
  static constexpr int kActivatedNeurons = 16;  // a task's
  // A task's outputs, and the pieces of the columns that it adds to them, stay in a core's own cache.
  static constexpr int kBandRows = 64;
  static constexpr int kStripGroups = 32;
  static constexpr int kRunNeurons = 128;
  static constexpr int kTermsAtOnce = 4;

  // A NaN counts as used, and so spreads.
  std::span<const int32_t> listUsed(const NeuronCall& call) {
    const int neurons = call.layout.neurons;
    users_.assign(neurons, 0);
    for (const int row : call.rows) {
      const float* activations = call.activations.row(row);
      for (int id = 0; id < neurons; ++id) users_[id] += activations[id] != 0;
    }
    used_.resize(neurons);
    int count = 0;
    for (int id = 0; id < neurons; ++id) {
      used_[count] = id;
      count += users_[id] != 0;
    }
    return std::span(used_).first(count);
  }

  template <typename Codec>
  void activateAll(const NeuronCall& call, std::span<const HeldNeuron> neurons) const {
    const int groups = groupsOf(call.layout.up->width);
    const EvenParts parts(int(neurons.size()), kActivatedNeurons);
    workspace_.pool.forEach(parts.count, [&](int part, int) {
      for (size_t i = 0; i < call.rows.size(); ++i) {
        float* activations = call.activations.row(call.rows[i]);
        for (const auto& [id, bundle] : neurons.subspan(parts.start(part), parts.size(part))) {
          if (activations[id] == 0) continue;
          const float sum = Codec::dot(bundle, inputs_.row(i), groups) + (call.up.bias ? call.up.bias[id] : 0);
          activations[id] = greater(0.f, sum);
        }
      }
    });
  }

  template <typename Codec>
  void addAll(const NeuronCall& call, std::span<const HeldNeuron> neurons) const {
    const int groups = groupsOf(call.layout.down.width);
    const EvenParts bands(int(call.rows.size()), kBandRows), runs(int(neurons.size()), kRunNeurons);
    const int leastStrips = divideUp(workspace_.pool.threads(), bands.count);
    const EvenParts strips(groups, std::min(kStripGroups, divideUp(groups, leastStrips)));
    workspace_.pool.forEach(bands.count * strips.count, [&](int task, int) {
      const int band = task / strips.count, strip = task % strips.count;
      for (int run = 0; run < runs.count; ++run) {
        for (const int row : call.rows.subspan(bands.start(band), bands.size(band))) {
          addToRow<Codec>(call, neurons.subspan(runs.start(run), runs.size(run)), row, strips.start(strip),
                          strips.start(strip + 1));
        }
      }
    });
  }

  template <typename Codec>
  static void addToRow(const NeuronCall& call, std::span<const HeldNeuron> run, int row, int first, int end) {
    const float* activations = call.activations.row(row);
    const size_t offset = call.layout.down.offsetBytes;
    typename Codec::Term terms[kRunNeurons];
    int count = 0;
    for (const auto& [id, bundle] : run) {
      terms[count] = {bundle + offset, activations[id]};
      count += activations[id] != 0;
    }
    const int groups = groupsOf(call.layout.down.width);
    for (int term = 0; term < count; term += kTermsAtOnce) {
      withRows<kTermsAtOnce>(count - term, [&](auto size) {
        Codec::template addScaled<size()>(terms + term, groups, first, end, call.output.row(row));
      });
    }
  }

  Workspace& workspace_;
  Scratch normed_;
  Buffer inputs_{};             // in `normed_`, one row for each of the call's
  std::vector<int32_t> users_;  // for each neuron, the rows that use it
  std::vector<int32_t> used_;
};
