#include "cuda/attention_plan.h"

#include <algorithm>
#include <functional>

namespace slipstream::cuda {
namespace {

int tilesOf(const AttentionItem& item) { return item.endTile - item.firstTile; }

void cutSpan(std::vector<AttentionItem>& items, const AttentionKind& kind, const Span& span, int tableOrigin,
             int most) {
  const int total = span.tokenCount * kind.groupSize;
  for (int first = 0; first < total; first += most) {
    const int queries = std::min(most, total - first);
    const int firstPosition = span.start + first / kind.groupSize;
    const int lastPosition = span.start + (first + queries - 1) / kind.groupSize;
    items.push_back({span.firstRow, span.start, first, queries, tableOrigin,
                     firstLivePosition(firstPosition, kind.windowTokens) / kTileKeys, lastPosition / kTileKeys + 1, 1,
                     0, 0});
  }
}

// An item that is long beside a block's fair share would finish last, so each of its partitions becomes an item.
void splitLongItems(std::vector<AttentionItem>& items, const Card& card, int kvHeads) {
  int64_t tiles = 0;
  for (const AttentionItem& item : items) tiles += int64_t(tilesOf(item)) * kvHeads;
  const int64_t longest = tiles / residentBlocks(card, false) * 2 / 3 + kPartitionTiles;
  int records = 0;
  for (size_t index = 0, count = items.size(); index < count && tilesOf(items[index]) > longest; ++index) {
    const AttentionItem whole = items[index];
    const int firstPartition = whole.firstTile / kPartitionTiles;
    const int parts = divideUp(whole.endTile, kPartitionTiles) - firstPartition;
    if ((records + parts) * kvHeads > partRecordCapacity(card)) continue;
    for (int part = 0; part < parts; ++part) {
      AttentionItem& item = part == 0 ? items[index] : items.emplace_back(whole);
      item.firstTile = std::max(whole.firstTile, (firstPartition + part) * kPartitionTiles);
      item.endTile = std::min(whole.endTile, (firstPartition + part + 1) * kPartitionTiles);
      item.parts = parts;
      item.part = part;
      item.firstRecord = records;
    }
    records += parts;
  }
}

}  // namespace

AttentionPlan planAttention(const Card& card, const AttentionKind& kind, const Plan& plan, int pools) {
  const auto isLong = [&](const Span& span) { return span.tokenCount * kind.groupSize > 2 * kNarrowQueries; };
  int wideTasks = 0;
  for (const Span& span : plan.spans) {
    if (isLong(span)) wideTasks += divideUp(span.tokenCount * kind.groupSize, kWideQueries) * kind.kvHeads;
  }
  const bool usesWide = card.hopper() && wideTasks >= residentBlocks(card, true) * 2 / 3;

  AttentionPlan result;
  for (size_t index = 0; index < plan.spans.size(); ++index) {
    const bool wide = usesWide && isLong(plan.spans[index]);
    cutSpan(wide ? result.wide : result.narrow, kind, plan.spans[index], plan.tableOrigins[index * pools + kind.pool],
            wide ? kWideQueries : kNarrowQueries);
  }
  std::ranges::sort(result.wide, std::greater{}, tilesOf);
  std::ranges::sort(result.narrow, std::greater{}, tilesOf);
  splitLongItems(result.narrow, card, kind.kvHeads);
  std::ranges::sort(result.narrow, std::greater{}, tilesOf);
  return result;
}

}  // namespace slipstream::cuda
