#include "cpu/offload/neuron_window.h"

#include <numeric>

namespace slipstream::cpu {

bool NeuronWindow::canStream(const NeuronLayout& layout) {
  const auto isInFile = [](const NeuronRow& row, bool transposed) {
    const auto* file = std::get_if<FileSource>(&row.tensor->source);
    return file && file->transposed == transposed;
  };
  return isInFile(layout.down, true) && (!layout.up || isInFile(*layout.up, false));
}

size_t NeuronWindow::ringBytes(const NeuronLayout& layout) {
  size_t bytes = 0;
  for (const NeuronRow& row : layout.rows()) bytes += FileRows(*row.tensor).spanBytes(1);
  return offload::ringBytesFor(layout.rows().size(), bytes);
}

NeuronWindow::NeuronWindow(const NeuronLayout& layout, int slots, std::byte* memory, offload::BundleReader& reader,
                           offload::Traffic& traffic)
    : rows_(layout.rows()),
      bundleBytes_(layout.bundleBytes()),
      slots_(slots),
      memory_(memory),
      reader_(reader),
      window_(layout.neurons, slots, traffic) {}

void NeuronWindow::run(NeuronKernels& kernels, const NeuronCall& call, bool naive) {
  const std::span<const int32_t> used = kernels.begin(call);
  std::vector<int32_t> all(naive ? call.layout.neurons : 0);
  std::iota(all.begin(), all.end(), 0);
  request(naive ? all : used);

  // A neuron never takes the slot of one that this step uses: a batch that outgrows the window leaves it as it is.
  const size_t freeSlots = slots_ - (neurons_.size() - missing_.size());
  size_t added = 0;
  for (size_t arrived = 0; arrived < missing_.size();) {
    int spare = slots_;
    for (const offload::Fetched& fetched : reader_.take(kSpareSlots)) {
      HeldNeuron& neuron = neurons_[missing_[arrived]];
      std::byte* bundle = slotAt(arrived++ < freeSlots ? window_.replace(neuron.id) : spare++);
      for (size_t i = 0; i < rows_.size(); ++i) {
        fetched[i].verify();
        rows_[i].fill(fetched[i], 0, bundle);
      }
      neuron.bundle = bundle;
    }
    reader_.release();
    if (arrived == missing_.size()) break;
    kernels.add(call, std::span(neurons_).subspan(added, missing_[arrived] - added));
    added = missing_[arrived];
  }
  kernels.add(call, std::span(neurons_).subspan(added));
}

void NeuronWindow::request(std::span<const int32_t> used) {
  neurons_.clear();
  missing_.clear();
  std::vector<offload::Bundle> bundles;
  for (const int32_t id : used) {
    const std::optional<int> slot = window_.find(id);
    neurons_.push_back({id, slot ? slotAt(*slot) : nullptr});
    if (slot) continue;
    missing_.push_back(neurons_.size() - 1);
    offload::Bundle& bundle = bundles.emplace_back();
    for (const NeuronRow& row : rows_) bundle.push_back({row.tensor, id, 1});
  }
  reader_.request(std::move(bundles));
}

}  // namespace slipstream::cpu
