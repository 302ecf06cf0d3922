#include "cuda/stages/builder.h"

namespace slipstream::cuda {
namespace {

using Use = Builder::Use;

// The first layer with these frequencies adds the work to the embedding's stage.
const float* rotationsFor(Builder& builder, const Attend& attend) {
  if (!attend.rotaryFrequencies) return nullptr;
  const int id = *attend.rotaryFrequencies, width = headWidthOf(attend);
  const size_t count = size_t(builder.rowCapacity) * width;
  const bool known = builder.scratches.contains({Use::rotations, count, id});
  float* rotations = builder.scratch<float>(Use::rotations, count, id);
  if (known) return rotations;
  auto& launch = builder.result.stages.front().launch;
  launch = [embed = launch, frequencies = builder.weights.vector(id, plainAxis(attend.headSize / 2)), width,
            rotations](Pass& pass) {
    embed(pass);
    launchRotations(pass.stream, {pass.stamp(), pass.view.positions, frequencies, width, rotations}, pass.rows);
  };
  return rotations;
}

HeadNorm headNorm(Builder& builder, const Attend& attend, const std::optional<Norm>& norm) {
  if (!norm) return {};
  require(norm->kind == NormKind::rms && !norm->bias, "on CUDA, a head's norm must be an RMS norm with no bias");
  return {builder.weights.vector(norm->weight, headAxis(attend, 1, 1)), norm->epsilon};
}

int indexOf(const AttentionKind& kind, std::vector<AttentionKind>& kinds) {
  if (std::ranges::count(kinds, kind) == 0) kinds.push_back(kind);
  return int(std::ranges::find(kinds, kind) - kinds.begin());
}

AttentionArguments argumentsOf(Builder& builder, const Attend& attend, const AttentionKind& kind,
                               const HeadStore& store) {
  const Card& card = builder.resources.card;
  const size_t record = itemQueries(false, kind.layout.fp8) * recordStride(store.layout.headWidth);
  return {.queries = store.queries,
          .output = builder.define(attend.output, attend.heads * attend.headSize),
          .headSize = attend.headSize,
          .layout = store.layout,
          .kvHeads = kind.kvHeads,
          .groupSize = kind.groupSize,
          .windowTokens = kind.windowTokens,
          .scale = attend.scale,
          .zeros = builder.scratch<uint8_t>(Use::zeros, store.layout.headBytes()),
          .narrowTotals = builder.scratch<float>(Use::totals, record * residentTeams(card, false, kind.layout)),
          .partRecords = builder.scratch<float>(Use::records, record * partRecordCapacity(card, kind.layout)),
          .tickets = builder.scratch<int>(Use::tickets, partRecordCapacity(card, kind.layout))};
}

}  // namespace

HeadStore Heads::storeFor(const StepView& view) const {
  HeadStore complete = store;
  complete.cache = layer->data;
  complete.cacheTokens = view.cacheTokensOf(layer->pool);
  return complete;
}

Heads prepareHeads(Builder& builder, const Attend& attend) {
  require(attend.headSize % 2 == 0, "on CUDA, the head size must be even, not ", attend.headSize);
  const CacheLayout layout{headWidthOf(attend), builder.options.kvType == KvType::fp8};
  uint8_t* queries =
      builder.scratch<uint8_t>(Use::queries, size_t(builder.rowCapacity) * attend.heads * layout.headWidth * 2);
  return {{attend.heads, attend.kvHeads, layout, queries, nullptr, nullptr, rotationsFor(builder, attend)},
          &builder.resources.cache.addLayer(attend.pool, size_t(attend.kvHeads) * layout.headBytes()),
          attend.queryNorm || attend.keyNorm || layout.fp8 || layout.headWidth == kBroadHeadWidth};
}

Stage stageOf(Builder& builder, const Attend& attend) {
  require(builder.heads.has_value(), "on CUDA, attention must follow the plain product that makes its input");
  const Heads heads = *std::exchange(builder.heads, std::nullopt);
  StoreHeadsArguments storing{.input = builder.buffers[attend.input],
                              .headSize = attend.headSize,
                              .queryNorm = headNorm(builder, attend, attend.queryNorm),
                              .keyNorm = headNorm(builder, attend, attend.keyNorm)};
  builder.buffers.erase(attend.input);
  const AttentionKind kind{attend.pool, builder.program.poolWindowTokens[attend.pool], attend.kvHeads,
                           attend.heads / attend.kvHeads, heads.store.layout};
  return {[&card = builder.resources.card, heads, storing, arguments = argumentsOf(builder, attend, kind, heads.store),
           index = indexOf(kind, builder.result.attentionKinds)](Pass& pass) mutable {
    if (heads.needsWholeHeads) {
      storing.stamp = pass.stamp();
      storing.store = heads.storeFor(pass.view);
      launchStoreHeads(pass.stream, storing, pass.rows);
    }
    arguments.words = pass.view.words;
    arguments.cache = heads.layer->data;
    for (bool wide : {true, false}) {
      // The shape has the most teams that any kind of attention needs.
      const int teams = std::min(wide ? pass.view.shape.wideTeams : pass.view.shape.narrowTeams,
                                 residentTeams(card, wide, arguments.layout));
      if (teams == 0 || (wide && arguments.layout.headWidth == kBroadHeadWidth)) continue;
      arguments.stamp = pass.stamp();
      arguments.items = pass.view.items(index, wide);
      launchAttention(pass.stream, card, arguments, wide, teams);
    }
  }};
}

}  // namespace slipstream::cuda
