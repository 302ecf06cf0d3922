// Blocks stay resident and take task after task. One warp copies tiles into a ring; each warpgroup holds 64 queries.
#include "cuda/kernels/attention.h"

#include <algorithm>

#include "cuda/kernels/attention_softmax.h"
#include "cuda/tuning.h"

namespace slipstream::cuda {
namespace {

struct KernelArguments {
  AttentionArguments attention;
  int stages;
};

struct QueryPlace {
  int token;  // in the span
  int head;

  SLIPSTREAM_DEVICE QueryPlace(const AttentionArguments& a, const AttentionTask& task, int query)
      : token((task.item.firstQuery + query) / a.groupSize),
        head(task.kvHead * a.groupSize + (task.item.firstQuery + query) % a.groupSize) {}
};

// One thread's part in a task: two queries, and every fourth pair of their elements.
template <class S>
class TaskRunner {
 public:
  SLIPSTREAM_DEVICE TaskRunner(const AttentionArguments& a, const AttentionTask& task, int warp)
      : a_(a), task_(task), warp_(warp) {}

  SLIPSTREAM_DEVICE void run(RingCursor& ring, int& ticket) {
    loadQueries();
    const AttentionItem& item = task_.item;
    float* own = a_.ownRecords + size_t(blockIdx.x * S::kGroups + group()) * recordFloats(S::kHeadWidth);
    Weight totals[2];
    for (int tile = item.firstTile;;) {
      const bool first = tile == item.firstTile;
      const int end = min(item.endTile, roundUp(tile + 1, kPartitionTiles));
      softmax_.startPartition();
#pragma unroll 1
      for (; tile < end; ++tile, ring.advance()) addTile(ring, tile);
      softmax_.endPartition();
      if (!first) foldWith(own, totals);
      if (tile == item.endTile) break;
      writeRecord(own);
      totals[0] = softmax_.weights[0], totals[1] = softmax_.weights[1];
    }
    if (S::kWide || item.parts == 1) return writeOutput();
    writeRecord(partRecord(item.part));
    if (finishedLast(ticket)) foldParts();
  }

 private:
  static constexpr int kPairs = S::kHeadWidth / 8, kStride = recordStride(S::kHeadWidth);

  SLIPSTREAM_DEVICE int group() const { return warp_ / 4; }
  SLIPSTREAM_DEVICE int query(int i) const { return warp_ * 16 + threadIdx.x % 32 / 4 + 8 * i; }
  SLIPSTREAM_DEVICE bool has(int i) const { return query(i) < task_.item.queries; }
  SLIPSTREAM_DEVICE int element(int pair) const { return pair * 8 + threadIdx.x % 4 * 2; }
  SLIPSTREAM_DEVICE void syncGroup() const { syncThreads(1 + group(), kGroupThreads); }
  SLIPSTREAM_DEVICE float* rowIn(float* record, int i) const { return record + query(i) % kNarrowQueries * kStride; }
  SLIPSTREAM_DEVICE int recordIndex(int part) const {
    return (task_.item.firstRecord + part) * a_.kvHeads + task_.kvHead;
  }
  SLIPSTREAM_DEVICE float* partRecord(int part) const {
    return a_.partRecords + size_t(recordIndex(part)) * recordFloats(S::kHeadWidth);
  }

  SLIPSTREAM_DEVICE void loadQueries() {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const QueryPlace place(a_, task_, query(i));
      const size_t head = size_t(task_.item.spanRow + place.token) * a_.kvHeads * a_.groupSize + place.head;
      const uint32_t* pairs = reinterpret_cast<const uint32_t*>(a_.queries) + head * (S::kHeadWidth / 2);
      softmax_.positions[i] = min(task_.item.spanStart + place.token, task_.lastPosition);
#pragma unroll
      for (int pair = 0; pair < kPairs; ++pair) {
        softmax_.queries[pair / 2][pair % 2 * 2 + i] = has(i) ? pairs[element(pair) / 2] : 0;
      }
    }
#pragma unroll
    for (auto& fragment : softmax_.queries) pin(fragment);
  }

  SLIPSTREAM_DEVICE void addTile(const RingCursor& ring, int tile) {
    const int firstKey = tile * kTileKeys;
    const bool masks =
        firstKey + kTileKeys - 1 > task_.firstPosition || firstKey <= task_.lastPosition - a_.windowTokens;
    const bool busy = S::kWide || warp_ * 16 < task_.item.queries;
    ring.waitUntilFilled();
    if constexpr (S::kFp8) {
      uint8_t* unpacked = dynamicShared() + group() * S::kTileBytes;
      syncGroup();
      unpackTile<S>(unpacked, S::stage(ring.stage), task_, tile);
      ring.release(ring.stage);
      syncGroup();
      softmax_.addTile(a_, unpacked, firstKey, masks, busy);
    } else {
      softmax_.addTile(a_, S::stage(ring.stage), firstKey, masks, busy);
      ring.release(ring.stage);
    }
  }

  // Registers hold one partition, so the total of those before it waits in a record.
  SLIPSTREAM_DEVICE void foldWith(float* record, Weight (&totals)[2]) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const Fold fold(totals[i], softmax_.weights[i]);
      softmax_.weights[i] = totals[i];
      if (!has(i)) continue;
#pragma unroll
      for (int pair = 0; pair < kPairs; ++pair) {
        const float2 total = *reinterpret_cast<const float2*>(rowIn(record, i) + element(pair));
        float* values = &softmax_.values[pair * 4 + i * 2];
        values[0] = fold(total.x, values[0]);
        values[1] = fold(total.y, values[1]);
      }
    }
  }

  SLIPSTREAM_DEVICE void writeRecord(float* record) const {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      if (!has(i)) continue;
      float2* row = reinterpret_cast<float2*>(rowIn(record, i));
#pragma unroll
      for (int pair = 0; pair < kPairs; ++pair) {
        row[element(pair) / 2] = {softmax_.values[pair * 4 + i * 2], softmax_.values[pair * 4 + i * 2 + 1]};
      }
      if (element(0) == 0) row[S::kHeadWidth / 2] = {softmax_.weights[i].greatest, softmax_.weights[i].sum};
    }
  }

  SLIPSTREAM_DEVICE void writePair(const QueryPlace& place, int element, float first, float second,
                                   Weight weight) const {
    if (element >= a_.headSize) return;
    const float inverse = fastReciprocal(weight.sum);
    uint8_t* to = a_.output.at(task_.item.spanRow + place.token, (place.head * a_.headSize + element) * 2);
    *reinterpret_cast<uint32_t*>(to) = packPair(first * inverse, second * inverse);
  }

  SLIPSTREAM_DEVICE void writeOutput() const {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      if (!has(i)) continue;
      const QueryPlace place(a_, task_, query(i));
#pragma unroll
      for (int pair = 0; pair < kPairs; ++pair) {
        const float* values = &softmax_.values[pair * 4 + i * 2];
        writePair(place, element(pair), values[0], values[1], softmax_.weights[i]);
      }
    }
  }

  // The counter only chooses who folds. The order of folding is fixed.
  SLIPSTREAM_DEVICE bool finishedLast(int& ticket) const {
    __threadfence();
    syncGroup();
    if (threadIdx.x == 0) {
      int* counter = a_.tickets + recordIndex(0);
      ticket = atomicAdd(counter, 1);
      if (ticket == task_.item.parts - 1) *counter = 0;
      __threadfence();
    }
    syncGroup();
    return ticket == task_.item.parts - 1;
  }

  // A thread takes four elements of one query.
  SLIPSTREAM_DEVICE void foldParts() const {
    constexpr int kFours = S::kHeadWidth / 4, kBatch = 8;
    for (int index = threadIdx.x; index < task_.item.queries * kFours; index += kGroupThreads) {
      Weight total;
      float4 sum = {};
      for (int first = 0; first < task_.item.parts; first += kBatch) {
        float4 values[kBatch];
        float2 weights[kBatch];
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          const float* row = partRecord(min(first + i, task_.item.parts - 1)) + index / kFours * kStride;
          values[i] = __ldcg(reinterpret_cast<const float4*>(row) + index % kFours);
          weights[i] = __ldcg(reinterpret_cast<const float2*>(row + S::kHeadWidth));
        }
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          if (first + i >= task_.item.parts) break;
          const Fold fold(total, {weights[i].x, weights[i].y});
          sum = {fold(sum.x, values[i].x), fold(sum.y, values[i].y), fold(sum.z, values[i].z),
                 fold(sum.w, values[i].w)};
        }
      }
      const QueryPlace place(a_, task_, index / kFours);
      writePair(place, index % kFours * 4, sum.x, sum.y, total);
      writePair(place, index % kFours * 4 + 2, sum.z, sum.w, total);
    }
  }

  const AttentionArguments& a_;
  const AttentionTask& task_;
  const int warp_;
  Softmax<S> softmax_;
};

template <class S>
__global__ void __launch_bounds__(S::threads(SLIPSTREAM_HOPPER), S::kWide ? 1 : 2)
    attentionKernel(const __grid_constant__ KernelArguments arguments) {
  startNext();
  const AttentionArguments& a = arguments.attention;
  auto& scratch = *reinterpret_cast<typename S::Scratch*>(S::stage(arguments.stages));
  scratch.barriers.init(S::kReaders / 32);
  RingCursor ring{&scratch.barriers, arguments.stages};
  const int warp = warpIndex();
  if (warp >= S::kReaders / 32) {
    setRegisters<S::kCopierRegisters, false>();
    if (warp > S::kReaders / 32) return;
    forEachTask(a, [&](const AttentionTask& task) {
#pragma unroll 1
      for (int tile = task.item.firstTile; tile < task.item.endTile; ++tile, ring.advance())
        copyTile<S>(a, task, tile, ring);
    });
  } else {
    setRegisters<S::kReaderRegisters, true>();
    // A block with no task leaves at once, to make room. The first stays, or the next kernel could overtake the last.
    bool waited = false;
    forEachTask(a, [&](const AttentionTask& task) {
      if (!waited) waitAndStamp(a.stamp);
      waited = true;
      TaskRunner<S>(a, task, warp).run(ring, scratch.ticket);
    });
    if (!waited && blockIdx.x == 0) waitAndStamp(a.stamp);
  }
}

template <class S>
void launchShape(Stream& stream, const Card& card, const AttentionArguments& arguments, int blocks) {
  constexpr int kFixedBytes = S::kUnpackedBytes + sizeof(typename S::Scratch);
  const int sharedBytes = S::kWide ? card.sharedBytes : card.sharedBytes / 2 - 1024;
  const int stages = std::clamp((sharedBytes - kFixedBytes) / S::kStageBytes, 2, tuning("T_ATT_STAGES", kMaxStages));
  stream.launch(attentionKernel<S>, {blocks, S::threads(card.hopper()), kFixedBytes + stages * S::kStageBytes},
                {arguments, stages});
}

template <int kHeadWidth>
void launchWidth(Stream& stream, const Card& card, const AttentionArguments& arguments, bool wide, int blocks) {
  const auto launch = arguments.layout.fp8 ? (wide ? launchShape<AttentionShape<kHeadWidth, true, true>>
                                                   : launchShape<AttentionShape<kHeadWidth, true, false>>)
                                           : (wide ? launchShape<AttentionShape<kHeadWidth, false, true>>
                                                   : launchShape<AttentionShape<kHeadWidth, false, false>>);
  launch(stream, card, arguments, blocks);
}

}  // namespace

void launchAttention(Stream& stream, const Card& card, const AttentionArguments& arguments, bool wide, int blocks) {
  (arguments.layout.headWidth == 64 ? launchWidth<64> : launchWidth<128>)(stream, card, arguments, wide, blocks);
}

}  // namespace slipstream::cuda
