// The KV blocks of every attention layer.
#pragma once

#include <deque>
#include <span>

#include "cuda/heap.h"
#include "cuda/layout.h"

namespace slipstream::cuda {

class KvCache {
 public:
  struct Layer {
    int pool;
    size_t blockBytes;
    uint8_t* data;  // null until allocate()
  };

  const Layer& addLayer(int pool, size_t blockBytes) { return layers_.emplace_back(Layer{pool, blockBytes, nullptr}); }

  std::vector<int64_t> blockBytes(int pools) const {
    std::vector<int64_t> bytes(pools);
    for (const Layer& layer : layers_) bytes[layer.pool] += layer.blockBytes;
    return bytes;
  }

  void allocate(Heap& heap, const std::vector<int>& blocksPerPool) {
    for (Layer& layer : layers_) layer.data = heap.zeros<uint8_t>(layer.blockBytes * blocksPerPool[layer.pool]);
  }

  // All ones is NaN in bf16 and in fp8.
  void poison(Stream& stream, int pool, std::span<const int32_t> blocks) const {
    for (const Layer& layer : layers_) {
      if (layer.pool != pool) continue;
      for (int32_t block : blocks) stream.fill(layer.data + block * layer.blockBytes, 0xff, layer.blockBytes);
    }
  }

 private:
  std::deque<Layer> layers_;
};

}  // namespace slipstream::cuda
