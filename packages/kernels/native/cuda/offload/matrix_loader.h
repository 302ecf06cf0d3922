// Brings whole matrices from disk onto the card: direct reads into a ring of pinned memory, copies from there into
// staging memory on a stream of their own, and then the kernel that lays out a model as it loads.
#pragma once

#include "cuda/kernels/pack.h"
#include "offload/bundle_reader.h"

namespace slipstream::cuda {

// A matrix that may be on disk, and the shape that the card gives it.
struct Streamable {
  const Matrix* stored;
  const int32_t* rowMap;  // on the card
  PackedMatrix layout;    // with no data

  // Whether its rows can be copied as they lie, and still be laid out by one kernel.
  static bool allows(const Matrix& matrix);

  size_t stagingBytes() const;
  size_t heldBytes() const;
  PackedMatrix heldAt(uint8_t* memory) const;
};

class MatrixLoader {
 public:
  // `stream` is the one that multiplies. Loaders may share their `staging`.
  MatrixLoader(offload::Disk& disk, std::span<std::byte> ring, Stream& stream, uint8_t* staging);

  void request(const Streamable& matrix);
  // Loads the oldest matrix that was requested, once the kernels that were launched so far have ended. Calls `onRoom`
  // whenever it has given back some of the ring.
  PackedMatrix load(const Streamable& matrix, uint8_t* memory, const std::function<void()>& onRoom = [] {});

  bool hasRoom() const { return reader_.hasRoom(); }
  void discard() { reader_.discard(); }

 private:
  const size_t runBytes_;
  offload::BundleReader reader_;
  Stream& stream_;
  Stream copies_;
  uint8_t* const staging_;
};

}  // namespace slipstream::cuda
