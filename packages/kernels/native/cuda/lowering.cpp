#include "cuda/lowering.h"

#include <map>

#include "cuda/kernels/linear.h"
#include "cuda/kernels/rows.h"
#include "cuda/tuning.h"
#include "cuda/weights.h"
#include "runner/require.h"

namespace slipstream::cuda {
namespace {

constexpr int kMaxHeadWidth = 128;

// What a buffer holds: rows for a product to read.
struct Rows {
  Operand operand;
  int width;
  RowScaling scaling = {};
};

class Lowering {
 public:
  Lowering(const Program& program, const Options& options, const Resources& resources)
      : program_(program),
        options_(options),
        card_(resources.card),
        heap_(resources.heap),
        resources_(resources),
        weights_(program, options, resources.stream, resources.heap),
        rowCapacity_(roundUp(std::max(options.maxStepTokens, options.maxStepOutputs), kBandRows)) {}

  LoweredProgram run() {
    for (const Operation& operation : program_.operations) {
      result_.operations.emplace_back();
      std::visit([this](const auto& typed) { lower(typed); }, operation);
    }
    result_.matrixBytes = weights_.matrixBytes();
    return std::move(result_);
  }

 private:
  enum class Use {
    rows,
    normed,
    fp8Rows,
    fp8Scales,
    squares,
    queries,
    rotations,
    zeros,
    ownRecords,
    partRecords,
    tickets
  };

  void emit(Launch launch) { result_.operations.back().push_back(std::move(launch)); }

  template <class Kind>
  const Kind* following() const {
    return std::get_if<Kind>(&program_.operations[result_.operations.size()]);
  }

  // Zeroed once, and shared by all who ask with the same arguments. Padding that nothing writes so stays zero.
  template <class T>
  T* scratch(Use use, size_t count, int variant = 0) {
    void*& data = scratch_[{use, count, variant}];
    if (!data) data = heap_.zeros<T>(count);
    return static_cast<T*>(data);
  }

  Operand operand(Use use, int columns, int variant = 0) {
    const int rowBytes = roundUp(columns, kInputMultiple) * (use == Use::fp8Rows ? 1 : 2);
    return {scratch<uint8_t>(use, size_t(rowCapacity_) * rowBytes, variant), rowBytes / kLineBytes};
  }

  const Rows& define(int buffer, int width) {
    require(buffer != residualBuffer_, "on CUDA, an operation can only add to the buffer that embed writes");
    return buffers_[buffer] = {operand(Use::rows, width, buffer), width};
  }

  Axis residualAxis() const { return plainAxis(residual_.width); }

  void lower(const Embed& embed) {
    const int width = program_.bufferWidths[embed.output], stride = roundUp(width, kOutputMultiple);
    residualBuffer_ = embed.output;
    residual_ = {heap_.zeros<float>(size_t(rowCapacity_) * stride), width, stride};
    const auto table = [&](int id) { return weights_.matrix(id, plainAxis(program_.matrices[id].rows())); };
    emit([tokens = table(embed.tokens), positions = embed.positions ? table(*embed.positions) : PackedMatrix{},
          residual = residual_, lastTokens = resources_.slots.tables().lastTokens](Pass& pass) {
      launchEmbed(pass.stream,
                  {pass.stamp(), pass.view.tokens, pass.view.positions, lastTokens, tokens, positions, residual},
                  pass.view.shape.rows);
    });
  }

  // A norm as a kernel of its own, over a step's rows or over its outputs alone.
  Rows normRows(int input, const Norm& norm, bool outputsOnly) {
    require(input == residualBuffer_, "on CUDA, a norm can only read the buffer that embed writes");
    const Operand output = operand(Use::normed, residual_.width);
    emit([residual = residual_, norm, output, outputsOnly, weights = weights_.vector(norm.weight, residualAxis()),
          bias = weights_.vector(norm.bias, residualAxis())](Pass& pass) {
      const StepView& view = pass.view;
      launchNorm(pass.stream,
                 {pass.stamp(), residual, outputsOnly ? view.outputRows : nullptr, norm.kind, weights, bias,
                  norm.epsilon, output},
                 outputsOnly ? view.shape.outputs : view.shape.rows);
    });
    return {output, residual_.width};
  }

  Rows inputOf(const Linear& linear) {
    if (absorbedNorm_) return *std::exchange(absorbedNorm_, std::nullopt);
    if (linear.norm) return normRows(linear.input, *linear.norm, false);
    require(buffers_.contains(linear.input), "on CUDA, a product of the buffer that embed writes needs a norm");
    return buffers_[linear.input];
  }

  Rows quantizeRows(Rows rows) {
    const Operand output = operand(Use::fp8Rows, rows.width);
    float* scales = scratch<float>(Use::fp8Scales, rowCapacity_);
    emit([input = rows.operand, output, scales](Pass& pass) {
      launchQuantizeRows(pass.stream, {pass.stamp(), input, output, scales}, pass.view.shape.rows);
    });
    rows.operand = output;
    rows.scaling.fp8Scales = scales;
    return rows;
  }

  // Adds to the residual, and prepares it for the next product if that has an RMS norm.
  Epilogue residualEpilogue(const Linear& linear) {
    require(linear.output == residualBuffer_ && !linear.gated && linear.activation == Activation::none,
            "on CUDA, only a plain product can accumulate, and only into the buffer that embed writes");
    Epilogue epilogue{.kind = Epilogue::Kind::residual, .floats = residual_.data};
    const Linear* next = following<Linear>();
    if (next && next->input == residualBuffer_ && next->norm && next->norm->kind == NormKind::rms &&
        !next->norm->bias) {
      const size_t panels = roundUp(residual_.stride / kPanelOutputs, 4);
      epilogue.operand = operand(Use::normed, residual_.width);
      epilogue.normWeights = weights_.vector(next->norm->weight, residualAxis());
      epilogue.squares = {scratch<float>(Use::squares, panels * rowCapacity_), rowCapacity_};
      absorbedNorm_ = {
          epilogue.operand, residual_.width, {nullptr, epilogue.squares, residual_.width, next->norm->epsilon}};
    }
    return epilogue;
  }

  void lower(const Linear& linear) {
    require(!linear.accumulate || !linear.norm, "on CUDA, a product with a norm cannot accumulate");
    Rows input = inputOf(linear);
    const int size = program_.matrices[linear.matrix].rows();
    const Attend* attend = following<Attend>();
    if (attend &&
        (attend->input != linear.output || linear.accumulate || linear.gated || linear.activation != Activation::none))
      attend = nullptr;
    const Axis outputs = attend
                             ? headAxis(*attend, attend->heads + 2 * attend->kvHeads, attend->heads + attend->kvHeads)
                         : linear.gated ? gatedAxis(size)
                                        : plainAxis(size);
    Product product{.matrix = weights_.matrix(linear.matrix, outputs)};
    if (product.matrix.format == Format::fp8) input = quantizeRows(input);
    product.input = input.operand;
    product.scaling = input.scaling;

    if (attend) heads_ = prepareHeads(*attend);
    if (linear.accumulate) {
      product.epilogue = residualEpilogue(linear);
    } else if (attend && !needsWholeHeads(*attend)) {
      product.epilogue.kind = Epilogue::Kind::heads;
    } else {
      product.epilogue = {.kind = linear.gated ? Epilogue::Kind::gate : Epilogue::Kind::activate,
                          .activation = linear.activation,
                          .operand = define(linear.output, linear.gated ? size / 2 : outputs.size()).operand};
    }
    product.epilogue.bias = weights_.vector(linear.bias, outputs);
    emit([&card = card_, product, heads = heads_](Pass& pass) mutable {
      product.stamp = pass.stamp();
      product.rows = pass.view.shape.rows;
      if (heads) product.epilogue.heads = heads->storeFor(pass.view);
      launchLinear(pass.stream, card, product);
    });
  }

  struct Heads {
    HeadStore store;
    const KvCache::Layer* layer;

    HeadStore storeFor(const StepView& view) const {
      HeadStore complete = store;
      complete.cache = layer->data;
      complete.cacheTokens = view.cacheTokensOf(layer->pool);
      return complete;
    }
  };

  bool needsWholeHeads(const Attend& attend) const {
    return attend.queryNorm || attend.keyNorm || options_.kvType == KvType::fp8;
  }

  Heads prepareHeads(const Attend& attend) {
    require(attend.headSize <= kMaxHeadWidth && attend.headSize % 2 == 0,
            "on CUDA, the head size must be even and at most ", kMaxHeadWidth, ", not ", attend.headSize);
    const CacheLayout layout{headWidthOf(attend), options_.kvType == KvType::fp8};
    uint8_t* queries = scratch<uint8_t>(Use::queries, size_t(rowCapacity_) * attend.heads * layout.headWidth * 2);
    return {{attend.heads, attend.kvHeads, layout, queries, nullptr, nullptr, rotationsFor(attend)},
            &resources_.cache.addLayer(attend.pool, size_t(attend.kvHeads) * layout.headBytes())};
  }

  // The first layer with these frequencies works out the rotations, ahead of the embedding.
  const float* rotationsFor(const Attend& attend) {
    if (!attend.rotaryFrequencies) return nullptr;
    const int id = *attend.rotaryFrequencies, width = headWidthOf(attend);
    const size_t count = size_t(rowCapacity_) * width;
    const bool first = !scratch_.contains({Use::rotations, count, id});
    float* rotations = scratch<float>(Use::rotations, count, id);
    if (!first) return rotations;
    result_.operations.front().push_back(
        [frequencies = weights_.vector(id, plainAxis(attend.headSize / 2)), width, rotations](Pass& pass) {
          launchRotations(pass.stream, {pass.stamp(), pass.view.positions, frequencies, width, rotations},
                          pass.view.shape.rows);
        });
    return rotations;
  }

  HeadNorm headNorm(const Attend& attend, const std::optional<Norm>& norm) {
    if (!norm) return {};
    require(norm->kind == NormKind::rms && !norm->bias, "on CUDA, a head's norm must be an RMS norm with no bias");
    return {weights_.vector(norm->weight, headAxis(attend, 1, 1)), norm->epsilon};
  }

  int attentionKindOf(const Attend& attend) {
    const AttentionKind kind{attend.pool, program_.poolWindowTokens[attend.pool], attend.kvHeads,
                             attend.heads / attend.kvHeads};
    auto& kinds = result_.attentionKinds;
    if (std::ranges::count(kinds, kind) == 0) kinds.push_back(kind);
    return int(std::ranges::find(kinds, kind) - kinds.begin());
  }

  void lower(const Attend& attend) {
    require(heads_.has_value(), "on CUDA, attention must follow the plain product that makes its input");
    const Heads heads = *std::exchange(heads_, std::nullopt);
    if (needsWholeHeads(attend)) {
      emit([heads, input = buffers_[attend.input].operand, size = attend.headSize,
            queryNorm = headNorm(attend, attend.queryNorm), keyNorm = headNorm(attend, attend.keyNorm)](Pass& pass) {
        launchStoreHeads(pass.stream, {pass.stamp(), input, size, queryNorm, keyNorm, heads.storeFor(pass.view)},
                         pass.view.shape.rows);
      });
    }
    buffers_.erase(attend.input);

    const int kind = attentionKindOf(attend);
    const CacheLayout layout = heads.store.layout;
    const size_t record = recordFloats(layout.headWidth);
    AttentionArguments arguments{.queries = heads.store.queries,
                                 .output = define(attend.output, attend.heads * attend.headSize).operand,
                                 .headSize = attend.headSize,
                                 .layout = layout,
                                 .kvHeads = attend.kvHeads,
                                 .groupSize = attend.heads / attend.kvHeads,
                                 .windowTokens = result_.attentionKinds[kind].windowTokens,
                                 .scale = attend.scale,
                                 .zeros = scratch<uint8_t>(Use::zeros, layout.headBytes()),
                                 .ownRecords = scratch<float>(Use::ownRecords, record * residentGroups(card_)),
                                 .partRecords = scratch<float>(Use::partRecords, record * partRecordCapacity(card_)),
                                 .tickets = scratch<int>(Use::tickets, partRecordCapacity(card_))};
    emit([&card = card_, arguments, kind, layer = heads.layer](Pass& pass) mutable {
      arguments.words = pass.view.words;
      arguments.cache = layer->data;
      for (bool wide : {true, false}) {
        if (!(wide ? pass.view.shape.wide : pass.view.shape.narrow)) continue;
        arguments.stamp = pass.stamp();
        arguments.items = pass.view.items(kind, wide);
        launchAttention(pass.stream, card, arguments, wide,
                        !wide && pass.view.shape.rows == 8 ? tuning("T_ATT_BLOCKS", residentBlocks(card, wide))
                                                           : residentBlocks(card, wide));
      }
    });
  }

  void lower(const Sample& sample) {
    const Rows input = normRows(sample.input, sample.norm, true);
    Product product{.matrix = weights_.matrix(sample.matrix, plainAxis(program_.matrices[sample.matrix].rows())),
                    .input = input.operand};
    const size_t outputs = paddedRows(options_.maxStepOutputs);
    product.epilogue = {.kind = Epilogue::Kind::logits,
                        .floats = heap_.uncleared<float>(outputs * product.matrix.outputs)};
    SamplerArguments sampler{
        .logits = product.epilogue.floats,
        .logitStride = product.matrix.outputs,
        .slots = resources_.slots.tables(),
        .summaries = heap_.uncleared<SliceSummary>(outputs * divideUp(sample.vocabularySize, kSliceTokens)),
        .chosen = heap_.uncleared<int32_t>(outputs)};
    emit([&card = card_, product, sampler](Pass& pass) mutable {
      product.stamp = sampler.stamp = pass.stamp();
      product.rows = pass.view.shape.outputs;
      launchLinear(pass.stream, card, product);
      sampler.table = pass.view.table;
      sampler.requests = pass.view.requests;
      sampler.inputTokens = pass.view.tokens;
      launchSampler(pass.stream, sampler, product.rows);
    });
  }

  const Program& program_;
  const Options& options_;
  const Card& card_;
  Heap& heap_;
  const Resources& resources_;
  WeightLoader weights_;
  const int rowCapacity_;
  LoweredProgram result_;
  std::map<std::tuple<Use, size_t, int>, void*> scratch_;
  std::map<int, Rows> buffers_;
  int residualBuffer_ = 0;
  Residual residual_ = {};
  std::optional<Rows> absorbedNorm_;  // the next product's input, where the last one made it
  std::optional<Heads> heads_;        // where the last product's heads went
};

}  // namespace

LoweredProgram lower(const Program& program, const Options& options, const Resources& resources) {
  return Lowering(program, options, resources).run();
}

}  // namespace slipstream::cuda
