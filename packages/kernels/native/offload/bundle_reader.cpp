#include "offload/bundle_reader.h"

#include <algorithm>
#include <cassert>

namespace slipstream::offload {
namespace {

// Large enough for small bundles to share reads, and small enough that the first are used while the rest arrive.
constexpr size_t kMaxBatchBytes = 256 << 10;
constexpr size_t kLeastBatchesPerRing = 4;

size_t mostRingBytes(const Bundle& bundle) {
  size_t bytes = 0;
  for (const Rows& rows : bundle) bytes += FileRows(*rows.tensor).spanBytes(rows.count);
  return ringBytesFor(bundle.size(), bytes);
}

}  // namespace

BundleReader::BundleReader(Disk& disk, std::span<std::byte> ring)
    : disk_(disk),
      ring_(ring),
      batchBytes_(std::min(kMaxBatchBytes, ring.size() / kLeastBatchesPerRing)),
      reads_(disk.traffic()) {}

void BundleReader::request(std::vector<Bundle> bundles, Gaps gaps) {
  const size_t mostGapBytes = gaps == Gaps::bridged ? disk_.costs().worthwhileGapBytes() : 0;
  Batch* batch = nullptr;
  for (Bundle& bundle : bundles) {
    const size_t bundleBytes = mostRingBytes(bundle);
    if (!batch || batch->bytes + bundleBytes > batchBytes_) batch = &batches_.emplace_back();
    const size_t spareBytes = batchBytes_ - std::min(batchBytes_, batch->bytes + bundleBytes);
    const size_t gapBytes = std::min(spareBytes, mostGapBytes);
    // What lies between one bundle's own rows belongs to the bundles around it, and would be read twice.
    for (const Rows& rows : bundle) addTo(*batch, rows, &rows == &bundle.front() ? gapBytes : 0);
    assert(batch->bytes <= ring_.size());
    batch->bundles.push_back(std::move(bundle));
  }
  startReads();
}

void BundleReader::addTo(Batch& batch, const Rows& rows, size_t allowedGapBytes) const {
  const FileRows file(*rows.tensor);
  const int64_t offsetBytes = file.offsetBytes(rows.first);
  const Extent extent = disk_.extentOf(file.source, offsetBytes, file.spanBytes(rows.count));
  const auto reaches = [&](const Extent& last) {
    return last.file == extent.file && last.offsetBytes <= extent.offsetBytes &&
           extent.offsetBytes <= last.endBytes() + int64_t(allowedGapBytes);
  };
  if (batch.extents.empty() || !reaches(batch.extents.back())) {
    batch.extents.push_back({extent.file, extent.offsetBytes, 0});
  }
  Extent& last = batch.extents.back();
  batch.rowsOffsets.push_back(batch.bytes - last.bytes + (offsetBytes - last.offsetBytes));
  const size_t addedBytes = std::max<int64_t>(extent.endBytes() - last.endBytes(), 0);
  last.bytes += addedBytes;
  batch.bytes += addedBytes;
}

// A batch goes after the newest, or else at the start of the ring, and never reaches the oldest.
std::optional<size_t> BundleReader::findRoom(size_t bytes) const {
  if (started_ == 0) return 0;
  const size_t oldest = batches_.front().ringOffset;
  const size_t next = batches_[started_ - 1].ringOffset + batches_[started_ - 1].bytes;
  const bool hasWrapped = next <= oldest;
  if (next + bytes <= (hasWrapped ? oldest : ring_.size())) return next;
  if (!hasWrapped && bytes <= oldest) return 0;
  return std::nullopt;
}

void BundleReader::startReads() {
  for (; started_ < batches_.size(); ++started_) {
    Batch& batch = batches_[started_];
    const std::optional<size_t> room = findRoom(batch.bytes);
    if (!room) break;
    batch.ringOffset = *room;
    std::byte* destination = &ring_[*room];
    for (const Extent& extent : batch.extents) {
      reads_.add(extent, destination, batch.unfinishedReads);
      destination += extent.bytes;
    }
  }
  reads_.submit();
}

void BundleReader::awaitOldest() {
  assert(started_ > 0);
  const Batch& batch = batches_.front();
  reads_.wait(batch.unfinishedReads);
  auto offset = batch.rowsOffsets.begin();
  for (const Bundle& bundle : batch.bundles) {
    Fetched& fetched = fetched_.emplace_back();
    for (const Rows& rows : bundle) {
      fetched.push_back(FileRows(*rows.tensor).at(&ring_[batch.ringOffset + *offset++], rows.first, rows.count));
    }
  }
}

std::span<const Fetched> BundleReader::take(size_t most) {
  release();
  if (fetched_.empty()) awaitOldest();
  const size_t count = std::min(most, fetched_.size() - taken_);
  taken_ += count;
  return std::span(fetched_).subspan(taken_ - count, count);
}

void BundleReader::release() {
  if (fetched_.empty() || taken_ < fetched_.size()) return;
  fetched_.clear();
  taken_ = 0;
  batches_.pop_front();
  --started_;
  startReads();
}

void BundleReader::discard() {
  for (size_t index = 0; index < started_; ++index) reads_.wait(batches_[index].unfinishedReads);
  batches_.clear();
  fetched_.clear();
  started_ = taken_ = 0;
}

}  // namespace slipstream::offload
