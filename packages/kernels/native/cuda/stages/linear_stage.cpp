#include "cuda/kernels/linear.h"
#include "cuda/stages/builder.h"

namespace slipstream::cuda {
namespace {

using Use = Builder::Use;

// A product, after whichever of these its input needs: a norm, a gather, and rounding to fp8. A norm of its output
// needs whole rows, and so a kernel after it.
struct LinearStage {
  const Card& card;
  Product product;
  ResidualUpdate update;
  std::optional<NormArguments> norm = {};
  std::optional<GatherArguments> gather = {};
  std::optional<QuantizeRowsArguments> quantize = {};
  std::optional<Heads> heads = {};
  std::optional<AddNormedArguments> addNormed = {};
  std::function<PackedMatrix()> fetch = {};  // where the matrix may be on disk

  void operator()(Pass& pass) const {
    Product call = product;
    if (fetch) call.matrix = fetch();
    if (std::exchange(pass.normApplied, false)) {
      call.scaling = {nullptr, update.squares, pass.residual.width, norm->epsilon};
    } else if (norm) {
      NormArguments arguments = *norm;
      arguments.stamp = pass.stamp();
      arguments.residual = pass.residual;
      launchNorm(pass.stream, arguments, pass.rows);
    }
    if (gather && pass.view.shape.outputs < pass.rows) call.input = gatherRows(pass);
    if (quantize) roundInput(pass, *quantize, call, pass.rows);
    if (call.epilogue.kind == Epilogue::Kind::residual) {
      call.epilogue.floats = pass.residual.data;
      call.epilogue.normWeights = completed(update, pass).normWeights;
    }
    if (heads) call.epilogue.heads = heads->storeFor(pass.view);
    call.stamp = pass.stamp();
    call.rows = pass.rows;
    launchLinear(pass.stream, card, call);
    if (!addNormed) return;
    launchAddNormed(pass.stream,
                    {pass.stamp(), addNormed->input, addNormed->weights, addNormed->epsilon, completed(update, pass)},
                    pass.rows);
  }

  Operand gatherRows(Pass& pass) const {
    pass.rows = pass.view.shape.outputs;
    launchGather(pass.stream,
                 {pass.stamp(), pass.view.outputRows, pass.residual, product.input, gather->gatheredResidual,
                  gather->gatheredOperand},
                 pass.rows);
    pass.gathered = true;
    pass.residual.data = gather->gatheredResidual;
    return gather->gatheredOperand;
  }
};

bool isPlain(const Linear& linear) { return !linear.gated && linear.activation == Activation::none; }

const Attend* attentionAfter(const Builder& builder, const Linear& linear) {
  const Attend* attend = std::get_if<Attend>(&builder.program.operations[builder.result.stages.size() + 1]);
  return attend && attend->input == linear.output && !linear.accumulate && isPlain(linear) ? attend : nullptr;
}

void prepareMatrix(Builder& builder, int id, const Axis& outputs, LinearStage& stage) {
  Offload* offload = builder.resources.offload;
  const std::optional<int> handle = offload ? offload->addDense(builder.weights, id, outputs) : std::nullopt;
  stage.product.matrix = handle ? builder.weights.layOut(id, outputs) : builder.weights.matrix(id, outputs);
  if (handle) stage.fetch = [offload, handle] { return offload->fetchDense(*handle); };
}

void prepareInput(Builder& builder, const Linear& linear, LinearStage& stage) {
  if (linear.norm) {
    stage.norm = builder.norm(linear.input, *linear.norm);
    stage.product.input = stage.norm->output;
  } else {
    require(builder.buffers.contains(linear.input), "on CUDA, a product needs a norm or another operation's output");
    stage.product.input = builder.buffers[linear.input];
  }
  const int chunks = stage.product.input.chunks;
  if (builder.result.stages.size() == builder.result.tail && linear.accumulate) {
    builder.buffers.clear();  // no other buffer is gathered, so none may be read after this
    const size_t rows = roundUp(builder.options.maxStepOutputs, kBandRows);
    stage.gather = {.gatheredResidual = builder.resources.heap.zeros<float>(rows * builder.stride),
                    .gatheredOperand = builder.operand(Use::gathered, chunks)};
  }
  stage.quantize = builder.rounding(stage.product, builder.rowCapacity);
}

void prepareOutputNorm(Builder& builder, const Norm& norm, LinearStage& stage) {
  require(norm.kind == NormKind::rms && !norm.bias, "on CUDA, an output's norm must be an RMS norm with no bias");
  float* unnormed = builder.scratch<float>(Use::unnormed, size_t(builder.rowCapacity) * builder.stride);
  stage.product.epilogue = {.kind = Epilogue::Kind::logits, .floats = unnormed};
  stage.addNormed = {.input = unnormed,
                     .weights = builder.weights.vector(norm.weight, plainAxis(builder.width)),
                     .epsilon = norm.epsilon};
}

}  // namespace

Stage stageOf(Builder& builder, const Linear& linear) {
  require(!linear.accumulate || (linear.output == builder.residualBuffer && isPlain(linear) && !linear.norm),
          "on CUDA, only a plain product can accumulate, and only into the buffer that embed writes");
  const int size = builder.program.matrices[linear.matrix].rows();
  const Attend* attend = attentionAfter(builder, linear);
  const Axis outputs = attend ? headAxis(*attend, attend->heads + 2 * attend->kvHeads, attend->heads + attend->kvHeads)
                       : linear.gated ? gatedAxis(size)
                                      : plainAxis(size);
  LinearStage stage{builder.resources.card, {}, builder.residualUpdate()};
  prepareMatrix(builder, linear.matrix, outputs, stage);
  prepareInput(builder, linear, stage);

  Epilogue& epilogue = stage.product.epilogue;
  if (attend) builder.heads = prepareHeads(builder, *attend);
  if (linear.outputNorm) {
    prepareOutputNorm(builder, *linear.outputNorm, stage);
  } else if (linear.accumulate) {
    epilogue = {.kind = Epilogue::Kind::residual, .operand = stage.update.operand, .squares = stage.update.squares};
  } else if (attend && !builder.heads->needsWholeHeads) {
    epilogue.kind = Epilogue::Kind::heads;
    stage.heads = builder.heads;
  } else {
    epilogue = {.kind = linear.gated ? Epilogue::Kind::gate : Epilogue::Kind::activate,
                .activation = linear.activation,
                .operand = builder.define(linear.output, linear.gated ? size / 2 : outputs.size())};
  }
  epilogue.bias = builder.weights.vector(linear.bias, outputs);
  const bool fusesNorm = linear.norm && linear.norm->kind == NormKind::rms && !linear.norm->bias;
  return {stage, fusesNorm ? stage.norm->weights : nullptr};
}

}  // namespace slipstream::cuda
