#include "cpu/kv_cache.h"

#include <cstring>

namespace slipstream::cpu {

KvCache::KvCache(const Program& program, KvType type, const Kernels& kernels)
    : type_(type), blockBytes_(program.poolWindowTokens.size()), shares_(program.operations.size()) {
  for (size_t index = 0; index < shares_.size(); ++index) {
    const auto* attend = std::get_if<Attend>(&program.operations[index]);
    if (!attend) continue;
    shares_[index] = {attend->pool, size_t(blockBytes_[attend->pool]), kernels.kvPageBytes(type, attend->headSize)};
    blockBytes_[attend->pool] += attend->kvHeads * shares_[index].pageBytes;
  }
}

void KvCache::allocate(const std::vector<int>& blocksPerPool) {
  pools_.clear();
  for (size_t pool = 0; pool < blockBytes_.size(); ++pool) pools_.emplace_back(blocksPerPool[pool] * blockBytes_[pool]);
}

void KvCache::poison(int pool, std::span<const int32_t> blocks) {
  constexpr int kNanByte = 0xff;
  for (const int32_t block : blocks)
    memset(pools_[pool].data() + block * blockBytes_[pool], kNanByte, blockBytes_[pool]);
}

KvLayer KvCache::layer(int operation) const {
  const Share& share = shares_[operation];
  return {type_, pools_[share.pool].data() + share.offsetBytes, size_t(blockBytes_[share.pool]), share.pageBytes};
}

}  // namespace slipstream::cpu
