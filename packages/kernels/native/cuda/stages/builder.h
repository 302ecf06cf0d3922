// What the operations of a program share while their stages are built.
#pragma once

#include <map>
#include <tuple>

#include "cuda/kernels/heads.h"
#include "cuda/kernels/residual.h"
#include "cuda/stages/stages.h"
#include "cuda/weights.h"
#include "runner/require.h"

namespace slipstream::cuda {

// Where one attention layer's heads go.
struct Heads {
  HeadStore store;
  const KvCache::Layer* layer;
  bool needsWholeHeads;  // so that the product cannot store them itself

  HeadStore storeFor(const StepView& view) const;
};

struct Builder {
  enum class Use {
    buffer,
    normed,
    gathered,
    fp8Rows,
    fp8Scales,
    squares,
    queries,
    rotations,
    zeros,
    totals,
    records,
    tickets,
    unnormed,
    routerLogits,
    choices,
    pairCounts,
    tiles,
    slots,
    hiddenSlots
  };

  const Program& program;
  const Options& options;
  const Resources& resources;
  WeightLoader weights{program, options, resources.stream, resources.heap};
  const int rowCapacity = roundUp(std::max(options.maxStepTokens, options.maxStepOutputs), kBandRows);
  const int residualBuffer = std::get<Embed>(program.operations.front()).output;
  const int width = program.bufferWidths[residualBuffer];
  const int stride = roundUp(width, kSideMultiple);

  Stages result = {};
  std::map<int, Operand> buffers = {};  // those that a product can read
  std::optional<Heads> heads = {};      // between a product and its attention
  std::map<std::tuple<Use, size_t, int>, void*> scratches = {};

  // Zeroed once, and shared by all who ask with the same arguments. Padding that nothing writes so stays zero.
  template <class T>
  T* scratch(Use use, size_t count, int variant = 0) {
    void*& data = scratches[{use, count, variant}];
    if (!data) data = resources.heap.zeros<T>(count);
    return static_cast<T*>(data);
  }

  Operand operand(Use use, int chunks, int variant, int rows) {
    return {scratch<uint8_t>(use, size_t(rows) * chunks * kLineBytes, variant), chunks};
  }
  Operand operand(Use use, int chunks, int variant = 0) { return operand(use, chunks, variant, rowCapacity); }

  static int chunksOf(int columns) { return roundUp(columns, kSideMultiple) / chunkColumns(Format::bf16); }

  Operand define(int buffer, int columns) {
    require(buffer != residualBuffer, "on CUDA, an operation can only add to the buffer that embed writes");
    return buffers[buffer] = operand(Use::buffer, chunksOf(columns), buffer);
  }

  // All but the stamp and the rows, which come with the step.
  NormArguments norm(int input, const Norm& norm) {
    require(input == residualBuffer, "on CUDA, a norm can only read the buffer that embed writes");
    return {.kind = norm.kind,
            .weights = weights.vector(norm.weight, plainAxis(width)),
            .bias = weights.vector(norm.bias, plainAxis(width)),
            .epsilon = norm.epsilon,
            .output = operand(Use::normed, chunksOf(width))};
  }

  // Where up to `rows` of the product's input are rounded to, if its weights are fp8.
  std::optional<QuantizeRowsArguments> rounding(const Product& product, int rows) {
    if (product.matrix.format != Format::fp8) return std::nullopt;
    return QuantizeRowsArguments{.output = operand(Use::fp8Rows, product.input.chunks / 2, 0, rows),
                                 .scales = scratch<float>(Use::fp8Scales, rows)};
  }

  // All but what `completed` adds.
  ResidualUpdate residualUpdate() {
    return {.operand = operand(Use::normed, chunksOf(width)),
            .squares = {scratch<float>(Use::squares, size_t(stride) / kPanelOutputs * rowCapacity), rowCapacity}};
  }
};

// For a stage's last kernel, which so applies the next stage's norm.
inline ResidualUpdate completed(const ResidualUpdate& update, Pass& pass) {
  pass.normApplied = pass.nextNormWeights;
  return {pass.residual, pass.nextNormWeights, update.operand, update.squares};
}

// Rounds the product's input to fp8, and makes it read that.
inline void roundInput(Pass& pass, const QuantizeRowsArguments& rounding, Product& product, int rows) {
  launchQuantizeRows(pass.stream, {pass.stamp(), product.input, rounding.output, rounding.scales}, rows);
  product.input = rounding.output;
  product.scaling.fp8Scales = rounding.scales;
}

Heads prepareHeads(Builder& builder, const Attend& attend);
Stage stageOf(Builder& builder, const Linear& linear);
Stage stageOf(Builder& builder, const Attend& attend);
Stage stageOf(Builder& builder, const Experts& experts);

}  // namespace slipstream::cuda
