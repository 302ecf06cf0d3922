#include "cuda/stages/stages.h"

#include "cuda/kernels/linear.h"
#include "cuda/stages/builder.h"

namespace slipstream::cuda {
namespace {

Stage stageOf(Builder& builder, const Embed& embed) {
  const auto table = [&](int id) { return builder.weights.matrix(id, plainAxis(builder.program.matrices[id].rows())); };
  float* residual = builder.resources.heap.zeros<float>(size_t(builder.rowCapacity) * builder.stride);
  EmbedArguments arguments{.lastTokens = builder.resources.slots.tables().lastTokens,
                           .tokenTable = table(embed.tokens),
                           .positionTable = embed.positions ? table(*embed.positions) : PackedMatrix{},
                           .residual = {residual, builder.width, builder.stride},
                           .tokenScale = embed.scale};
  return {[arguments](Pass& pass) mutable {
    pass.residual = arguments.residual;
    arguments.stamp = pass.stamp();
    arguments.tokens = pass.view.tokens;
    arguments.positions = pass.view.positions;
    launchEmbed(pass.stream, arguments, pass.rows);
  }};
}

Stage stageOf(Builder& builder, const Sample& sample) {
  Heap& heap = builder.resources.heap;
  NormArguments norm = builder.norm(sample.input, sample.norm);
  const PackedMatrix matrix =
      builder.weights.matrix(sample.matrix, plainAxis(builder.program.matrices[sample.matrix].rows()));
  const size_t outputs = paddedRows(builder.options.maxStepOutputs);
  float* logits = heap.uncleared<float>(outputs * matrix.outputs);
  Product product{
      .matrix = matrix, .input = norm.output, .epilogue = {.kind = Epilogue::Kind::logits, .floats = logits}};
  int32_t* masks = heap.uncleared<int32_t>(outputs * maskWords(sample.vocabularySize));
  SamplerArguments sampler{
      .logits = logits,
      .logitStride = matrix.outputs,
      .slots = builder.resources.slots.tables(),
      .summaries = heap.uncleared<SliceSummary>(outputs * divideUp(sample.vocabularySize, kSliceTokens)),
      .chosen = heap.uncleared<int32_t>(outputs)};
  const auto choose = [sampler](Pass& pass, const int32_t* stepMasks) {
    SamplerArguments arguments = sampler;
    arguments.masks = stepMasks;
    arguments.stamp = pass.spareStamp;
    arguments.table = pass.view.table;
    arguments.requests = pass.view.requests;
    arguments.inputTokens = pass.view.tokens;
    launchSampler(pass.stream, arguments, pass.view.shape.outputs);
  };
  builder.result.sampleMasked = [masks, choose](Pass& pass, std::span<const int32_t> given) {
    pass.stream.copy(masks, given.data(), given.size_bytes());
    choose(pass, masks);
  };
  return {[&card = builder.resources.card, norm, product, choose](Pass& pass) mutable {
    const StepView& view = pass.view;
    norm.stamp = pass.stamp();
    norm.residual = pass.residual;
    norm.sourceRows = pass.gathered ? nullptr : view.outputRows;
    launchNorm(pass.stream, norm, view.shape.outputs);
    product.stamp = pass.stamp();
    product.rows = view.shape.outputs;
    launchLinear(pass.stream, card, product);
    if (pass.samples) choose(pass, nullptr);
  }};
}

}  // namespace

Stages buildStages(const Program& program, const Options& options, const Resources& resources) {
  Builder builder{program, options, resources};
  builder.result.tail = 1;
  for (size_t index = 0; index < program.operations.size(); ++index) {
    if (std::holds_alternative<Attend>(program.operations[index])) builder.result.tail = index + 1;
  }
  for (const Operation& operation : program.operations) {
    Stage stage = std::visit([&](const auto& typed) { return stageOf(builder, typed); }, operation);
    builder.result.stages.push_back(std::move(stage));
  }
  if (resources.offload) resources.offload->place(builder.weights);
  builder.result.matrixBytes = builder.weights.matrixBytes();
  return std::move(builder.result);
}

}  // namespace slipstream::cuda
