// Brings bundles from disk into a ring of memory, in the order that they were requested and as far ahead as the ring
// allows. Every weight that is not in memory comes through one of these. One thread uses it.
#pragma once

#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "offload/disk.h"
#include "runner/stored_rows.h"

namespace slipstream::offload {

// Consecutive rows of a tensor, as its file has them: a transposed tensor's are its columns.
struct Rows {
  const Tensor* tensor;
  int first;
  int count;
};

// What is needed together: a run of a matrix's outputs, or a neuron's row of the up matrix and column of the down.
using Bundle = std::vector<Rows>;

// A bundle that has arrived: one entry for each of its `Rows`. Call `verify` on rows before using them, from the thread
// that will read them, so that they are fetched into its cache once.
using Fetched = std::vector<StoredRows>;

// The most of a ring that a bundle takes, if its `Rows` are so many and span so many bytes of their files.
constexpr size_t ringBytesFor(size_t ranges, size_t bytes) { return bytes + ranges * 2 * kBlockBytes; }

// Whether bytes between two bundles may be read and discarded. Runs of a matrix are too large to gain from it.
enum class Gaps { bridged, left };

class BundleReader {
 public:
  // `ring` is aligned to kBlockBytes, has room for any one bundle, and outlives the reader.
  BundleReader(Disk& disk, std::span<std::byte> ring);

  // Starts reading and returns. Neighbours in the list share a read where the disk's cost model says that reading
  // across the gap is cheaper, so list bundles in the order of the file.
  void request(std::vector<Bundle> bundles, Gaps gaps = Gaps::bridged);

  // Waits for the oldest bundles that were requested, and gives from one to `most` of them, in order. They last until
  // the next `take`, `release` or `discard`.
  std::span<const Fetched> take(size_t most = SIZE_MAX);

  // Lets further reads have the memory of all that was taken.
  void release();

  // Forgets all that was requested.
  void discard();

  // Whether every request has been started, so that another might be too.
  bool hasRoom() const { return started_ == batches_.size(); }

 private:
  // Bundles that share one stretch of the ring, and so can share reads.
  struct Batch {
    std::vector<Bundle> bundles;
    std::vector<Extent> extents;      // they lie end to end in the stretch
    std::vector<size_t> rowsOffsets;  // in the stretch, for each `Rows` of each bundle
    size_t bytes = 0;
    size_t ringOffset = 0;
    int unfinishedReads = 0;
  };

  void addTo(Batch& batch, const Rows& rows, size_t allowedGapBytes) const;
  std::optional<size_t> findRoom(size_t bytes) const;
  void startReads();
  void awaitOldest();

  Disk& disk_;
  const std::span<std::byte> ring_;
  const size_t batchBytes_;  // the most, unless one bundle is larger
  std::deque<Batch> batches_;
  size_t started_ = 0;            // of the batches, from the oldest
  std::vector<Fetched> fetched_;  // the oldest batch's bundles, once they have arrived
  size_t taken_ = 0;              // of those
  ReadQueue reads_;
};

}  // namespace slipstream::offload
