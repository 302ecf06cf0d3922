// FlashAttention over the paged cache, for prefill, decode and verification alike.
//
// Keys are taken in tiles, and tiles in partitions, both fixed by absolute position. Each partition has its own online
// softmax, and partitions are folded together in order, whether one block ran them all or each had its own. A masked
// key, tile or partition changes no bit, so a query's result does not depend on the queries beside it.
#pragma once

#include "cuda/gpu.h"
#include "cuda/layout.h"

namespace slipstream::cuda {

constexpr int kTileKeys = 64;
constexpr int kPartitionTiles = 8;

// A query is one head of one token. Those of a span that share a KV head are numbered token by token.
constexpr int kNarrowQueries = 64;
constexpr int kWideQueries = 192;

// A run of queries against a run of tiles. It is done once for each KV head.
struct AttentionItem {
  int spanRow;
  int spanStart;
  int firstQuery;
  int queries;
  int tableOrigin;  // in AttentionArguments::words
  int firstTile;
  int endTile;
  // Where the keys are split over several items, each leaves a record and the last to finish folds them.
  int parts;
  int part;
  int firstRecord;
};

// A record is [query][the weighted values, then the greatest score and the sum of weights].
SLIPSTREAM_SHARED constexpr int recordStride(int headWidth) { return headWidth + 4; }
SLIPSTREAM_SHARED constexpr int recordFloats(int headWidth) { return kNarrowQueries * recordStride(headWidth); }

struct ItemList {
  int firstWord;
  int count;
};

struct AttentionArguments {
  uint64_t* stamp;
  const int32_t* words;  // the step's inputs
  const ItemList* items;
  const uint8_t* queries;
  const uint8_t* cache;
  Operand output;
  int headSize;  // even. The output's heads are not padded, so quantisation groups stay as they are on the CPU
  CacheLayout layout;
  int kvHeads;
  int groupSize;
  int windowTokens;
  float scale;
  const uint8_t* zeros;  // as many as a block's head has bytes
  float* ownRecords;     // one for each resident warpgroup
  float* partRecords;    // [record][KV head]
  int* tickets;          // [record][KV head], zero between kernels
};

// How many blocks of each kind the card holds at once.
inline int residentBlocks(const Card& card, bool wide) { return card.multiprocessors * (wide ? 1 : 2); }
inline int residentGroups(const Card& card) { return residentBlocks(card, true) * kWideQueries / kNarrowQueries; }

// Wide items are for long runs of queries. They are never split, and only Hopper has the registers for them.
void launchAttention(Stream& stream, const Card& card, const AttentionArguments& arguments, bool wide, int blocks);

}  // namespace slipstream::cuda
