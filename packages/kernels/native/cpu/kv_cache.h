// The memory of the paged KV cache. A block holds a page for each layer of its pool and each KV head, side by side, so
// that a block in use makes little else resident. kernels/kv_page.h lays out a page.
#pragma once

#include <span>
#include <vector>

#include "cpu/kernels.h"
#include "cpu/pages.h"

namespace slipstream::cpu {

class KvCache {
 public:
  KvCache(const Program& program, KvType type, const Kernels& kernels);

  const std::vector<int64_t>& blockBytes() const { return blockBytes_; }
  void allocate(const std::vector<int>& blocksPerPool);
  void poison(int pool, std::span<const int32_t> blocks);
  // The share of the attend operation with this index in the program.
  KvLayer layer(int operation) const;

 private:
  struct Share {
    int pool;
    size_t offsetBytes;
    size_t pageBytes;
  };

  KvType type_;
  std::vector<int64_t> blockBytes_;
  std::vector<Share> shares_;
  std::vector<Pages> pools_;
};

}  // namespace slipstream::cpu
