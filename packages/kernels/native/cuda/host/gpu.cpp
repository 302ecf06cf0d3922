// A small Hopper card that runs on the host, for the tests. Everything is done by the time its call returns.
#include "cuda/gpu.h"

#include <cstdlib>
#include <cstring>
#include <stdexcept>

#include "cuda/host/fibers.h"

namespace slipstream::cuda {

std::optional<Card> findCard() { return Card{"CUDA kernels on the host", 90, 90, 4, host::kSharedBytes}; }

int64_t freeDeviceBytes() { return int64_t(2) << 30; }

// New memory is NaN, so that a read of what nothing wrote shows.
Memory allocateDevice(size_t bytes) {
  void* data;
  if (bytes > size_t(freeDeviceBytes()) || posix_memalign(&data, 256, bytes) != 0) throw std::bad_alloc();
  return Memory(static_cast<uint8_t*>(memset(data, 0xff, bytes)), free);
}

Memory allocatePinned(size_t bytes) { return allocateDevice(bytes); }

Stream::Stream() = default;
void Stream::copy(void* destination, const void* source, size_t bytes) { memcpy(destination, source, bytes); }
void Stream::fill(void* destination, uint8_t byte, size_t bytes) { memset(destination, byte, bytes); }
void Stream::synchronize() {}

void Stream::launch(const Call& call, const Grid& grid) {
  if (grid.blocks < 1 || grid.threads % 32 != 0 || grid.threads > 1024 || grid.sharedBytes > host::kSharedBytes) {
    throw std::runtime_error("GPU fault: invalid launch");
  }
  host::runGrid(call, grid);
}

std::function<void()> Stream::capture(const std::function<void()>& enqueue) { return enqueue; }

std::function<bool()> Stream::mark() {
  return [] { return true; };
}

}  // namespace slipstream::cuda
