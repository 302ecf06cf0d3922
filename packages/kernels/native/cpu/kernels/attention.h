// The attend operation. It stores the step's keys and values, and then reads only the cache.
//
// A bundle is the queries of one KV head for a few tokens of one span, which read each stretch together. A query's
// stretches are folded in order of position. With many bundles, a task takes one and folds as it goes. With too few to
// keep the threads busy, tasks take some stretches each and leave the results to be folded afterwards, to the same
// bits.
#pragma once

class Attention {
 public:
  explicit Attention(Workspace& workspace) : workspace_(workspace) {}

  void run(const AttendCall& call) {
    call_ = &call;
    groups_ = groupsOf(call.operation.headSize);
    width_ = groups_ * kGroup;
    queryHeads_ = call.operation.heads / call.operation.kvHeads;
    storeTokens();
    listBundles();
    const int threads = workspace_.pool.threads();
    if (threads > 1 && int(bundles_.size()) < threads * kTasksPerThread && shareOutStretches()) return;
    workspace_.pool.forEach(int(bundles_.size()), [this](int task, int thread) { runWhole(bundles_[task], thread); });
  }

 private:
  static constexpr int kBundleQueries = 48;
  static constexpr int kTasksPerThread = 4;
  static constexpr size_t kMaxPartialBytes = 16 << 20;

  struct Bundle {
    int kvHead;
    RowRange rows;
    int firstBlock, lastBlock;
    size_t firstPartial = 0;  // when shared out; its results are [stretch][query]

    int firstStretch() const { return firstBlock / kStretchBlocks; }
    int stretches() const { return lastBlock / kStretchBlocks - firstStretch() + 1; }
  };

  struct Share {
    const Bundle* bundle;
    int firstStretch, endStretch;
  };

  // Results for some queries: a Partial and a head of values each.
  struct Results {
    float* values;
    Partial* parts;
  };

  // One thread's working memory for a bundle.
  struct Desk {
    float* heads;          // two
    std::byte* widePages;  // a stretch of an fp8 cache
    WordGroup* words;      // [tile][group][query]
    Results stretch, totals;
    Query* queries;
  };

  int queriesOf(const Bundle& bundle) const { return bundle.rows.count * queryHeads_; }
  size_t resultBytes(size_t count) const {
    return count * width_ * sizeof(float) + roundUp(count * sizeof(Partial), kCacheLineBytes);
  }

  Results resultsAt(std::byte* memory, size_t count) const {
    return {reinterpret_cast<float*>(memory), reinterpret_cast<Partial*>(memory + count * width_ * sizeof(float))};
  }

  Results resultsFrom(const Results& results, size_t first) const {
    return {results.values + first * width_, results.parts + first};
  }

  Desk deskOf(int thread) const {
    const size_t count = std::max(kBundleQueries, queryHeads_);
    const size_t pages = 2 * width_ * sizeof(float);
    const size_t words = pages + kStretchBlocks * KvPage::bytes(width_);
    const size_t stretch = words + count * groups_ * sizeof(WordGroup);
    const size_t totals = stretch + resultBytes(count), queries = totals + resultBytes(count);
    std::byte* memory = workspace_.own[thread].reserve<std::byte>(queries + count * sizeof(Query));
    return {reinterpret_cast<float*>(memory),
            memory + pages,
            reinterpret_cast<WordGroup*>(memory + words),
            resultsAt(memory + stretch, count),
            resultsAt(memory + totals, count),
            reinterpret_cast<Query*>(memory + queries)};
  }

  // Norms and rotates a query or key. `head` counts through the input row.
  void readHead(int row, int head, const std::optional<BoundNorm>& norm, float* values) const {
    const int headSize = call_->operation.headSize;
    normalise(norm, call_->input.row(row) + head * headSize, headSize, values);
    if (call_->turns) rotate(values, headSize, call_->turns + size_t(row) * headSize);
  }

  std::byte* pageOf(int row, int blockIndex, int kvHead) const {
    return call_->cache.page(call_->tokens[row].blockAt(call_->operation.pool, blockIndex), kvHead);
  }

  void storeTokens() const {
    const int rows = int(call_->tokens.size()), kvHeads = call_->operation.kvHeads;
    const EvenParts parts(rows * kvHeads, kBlockTokens / 2);
    workspace_.pool.forEach(parts.count, [&](int part, int thread) {
      float* heads = deskOf(thread).heads;
      for (int i = parts.start(part); i < parts.start(part + 1); ++i)
        storeToken(i % rows, i / rows, heads, heads + width_);
    });
  }

  void storeToken(int row, int kvHead, float* key, float* value) const {
    const Attend& operation = call_->operation;
    const int position = call_->tokens[row].position, valueHead = operation.heads + operation.kvHeads + kvHead;
    readHead(row, operation.heads + kvHead, call_->keyNorm, key);
    normalise(std::nullopt, call_->input.row(row) + valueHead * operation.headSize, operation.headSize, value);
    const auto write = call_->cache.type == KvType::fp8 ? Fp8Page::write : KvPage::write;
    write(pageOf(row, position / kBlockTokens, kvHead), position % kBlockTokens, key, value, groups_);
  }

  // By KV head first, so that a thread finds in its cache the blocks that neighbouring bundles share.
  void listBundles() {
    bundles_.clear();
    const int bundleTokens = std::max(kBundleQueries / queryHeads_, 1);
    for (int kvHead = 0; kvHead < call_->operation.kvHeads; ++kvHead) {
      for (const RowRange& range : call_->queries) {
        for (int row = range.first, end = range.first + range.count; row < end; row += bundleTokens) {
          const int count = std::min(bundleTokens, end - row), position = call_->tokens[row].position;
          bundles_.push_back({kvHead,
                              {row, count},
                              firstLiveBlock(position, call_->windowTokens),
                              (position + count - 1) / kBlockTokens});
        }
      }
    }
  }

  void runWhole(const Bundle& bundle, int thread) const {
    const Desk desk = deskOf(thread);
    encodeQueries(bundle, desk);
    clear(desk.totals, queriesOf(bundle));
    for (int i = 0; i < bundle.stretches(); ++i) {
      attendStretch(bundle, bundle.firstStretch() + i, desk, desk.stretch);
      foldAll(desk.totals, desk.stretch, queriesOf(bundle));
    }
    writeOutput(bundle, desk.totals);
  }

  // False if there is too little to share out, or too much to keep.
  bool shareOutStretches() {
    size_t partials = 0;
    int stretches = 0;
    for (Bundle& bundle : bundles_) {
      bundle.firstPartial = partials;
      partials += size_t(bundle.stretches()) * queriesOf(bundle);
      stretches += bundle.stretches();
    }
    if (stretches < 2 * int(bundles_.size()) || bundles_.empty() || resultBytes(partials) > kMaxPartialBytes)
      return false;
    shares_.clear();
    const int most = divideUp(stretches, 2 * workspace_.pool.threads() * kTasksPerThread);
    for (const Bundle& bundle : bundles_) {
      const EvenParts parts(bundle.stretches(), most);
      for (int part = 0; part < parts.count; ++part)
        shares_.push_back({&bundle, parts.start(part), parts.start(part + 1)});
    }
    const Results kept = resultsAt(workspace_.shared.reserve<std::byte>(resultBytes(partials)), partials);
    const auto resultsOf = [&](const Bundle& bundle, int stretch) {
      return resultsFrom(kept, bundle.firstPartial + size_t(stretch) * queriesOf(bundle));
    };
    workspace_.pool.forEach(int(shares_.size()), [&](int task, int thread) {
      const Bundle& bundle = *shares_[task].bundle;
      const Desk desk = deskOf(thread);
      encodeQueries(bundle, desk);
      for (int i = shares_[task].firstStretch; i < shares_[task].endStretch; ++i) {
        attendStretch(bundle, bundle.firstStretch() + i, desk, resultsOf(bundle, i));
      }
    });
    workspace_.pool.forEach(int(bundles_.size()), [&](int task, int thread) {
      const Bundle& bundle = bundles_[task];
      const Results totals = deskOf(thread).totals;
      clear(totals, queriesOf(bundle));
      for (int i = 0; i < bundle.stretches(); ++i) foldAll(totals, resultsOf(bundle, i), queriesOf(bundle));
      writeOutput(bundle, totals);
    });
    return true;
  }

  void encodeQueries(const Bundle& bundle, const Desk& desk) const {
    const EvenParts tiles(queriesOf(bundle), kTileRows);
    for (int tile = 0, query = 0; tile < tiles.count; ++tile) {
      WordGroup* words = desk.words + query * groups_;
      for (int i = 0; i < tiles.size(tile); ++i, ++query) {
        const int row = bundle.rows.first + query / queryHeads_, position = call_->tokens[row].position;
        readHead(row, bundle.kvHead * queryHeads_ + query % queryHeads_, call_->queryNorm, desk.heads);
        const float scale = lengthOf(desk.heads, width_) / kRowLength;
        for (int group = 0; group < groups_; ++group) {
          roundGroup(desk.heads + group * kGroup, 1 / scale, words[group * tiles.size(tile) + i]);
        }
        desk.queries[query] = {scale * call_->operation.scale * kLog2E,
                               firstLivePosition(position, call_->windowTokens), position};
      }
    }
  }

  void attendStretch(const Bundle& bundle, int index, const Desk& desk, const Results& results) const {
    const EvenParts tiles(queriesOf(bundle), kTileRows);
    const int firstBlock = std::max(index * kStretchBlocks, bundle.firstBlock);
    const int endBlock = std::min((index + 1) * kStretchBlocks, bundle.lastBlock + 1);
    Stretch stretch{firstBlock * kBlockTokens, endBlock - firstBlock, {}, {}, Prefetcher::strideFor(tiles.count)};
    for (int i = 0; i < stretch.blocks; ++i) {
      stretch.pages[i] = pageOf(bundle.rows.first, firstBlock + i, bundle.kvHead);
      stretch.nextPages[i] = pageOf(bundle.rows.first, std::min(endBlock + i, bundle.lastBlock), bundle.kvHead);
      if (call_->cache.type != KvType::fp8) continue;
      std::byte* widePage = desk.widePages + i * KvPage::bytes(width_);
      Fp8Page::widen(stretch.pages[i], groups_, desk.heads, widePage);
      stretch.pages[i] = widePage;
    }
    for (int tile = 0; tile < tiles.count; ++tile) {
      const int first = tiles.start(tile);
      const Results own = resultsFrom(results, first);
      attendTile(stretch, tile, desk.queries + first, desk.words + first * groups_, tiles.size(tile), groups_,
                 own.parts, own.values);
    }
  }

  void clear(const Results& totals, int count) const {
    std::fill_n(totals.parts, count, Partial{-INFINITY, 0, 1});
    std::fill_n(totals.values, count * width_, 0.f);
  }

  void foldAll(const Results& totals, const Results& results, int count) const {
    for (int i = 0; i < count; ++i) {
      fold(totals.parts[i], totals.values + i * width_, results.parts[i], results.values + i * width_, width_);
    }
  }

  void writeOutput(const Bundle& bundle, const Results& totals) const {
    const int headSize = call_->operation.headSize;
    for (int query = 0; query < queriesOf(bundle); ++query) {
      const int head = bundle.kvHead * queryHeads_ + query % queryHeads_;
      float* output = call_->output.row(bundle.rows.first + query / queryHeads_) + head * headSize;
      const float factor = 1 / totals.parts[query].mass;
      for (int i = 0; i < headSize; i += kLanes) {
        storeUpTo(output + i, load(totals.values + query * width_ + i) * factor, headSize - i);
      }
    }
  }

  Workspace& workspace_;
  const AttendCall* call_ = nullptr;
  int groups_ = 0;
  int width_ = 0;       // of a padded head
  int queryHeads_ = 0;  // for each KV head
  std::vector<Bundle> bundles_;
  std::vector<Share> shares_;
};
