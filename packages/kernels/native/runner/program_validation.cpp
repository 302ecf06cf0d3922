#include "runner/program_validation.h"

#include <algorithm>
#include <cfloat>
#include <climits>
#include <filesystem>
#include <map>

#include "runner/quantize.h"
#include "runner/require.h"
#include "runner/tensor_reader.h"

namespace slipstream {
namespace {

constexpr int kMaxDimension = 1 << 22;
constexpr int kMaxPositions = 1 << 24;  // positions are exact in float32
constexpr int kMaxStepRows = 1 << 16;
constexpr int kMaxThreads = 1024;
constexpr int kMaxPools = 16;

// Puts the item's name in front of a refusal.
template <typename Items, typename Check>
void checkEach(const char* name, const Items& items, Check check) {
  for (size_t index = 0; index < items.size(); ++index) {
    try {
      check(items[index]);
    } catch (const std::invalid_argument& error) {
      refuse(name, " ", index, ": ", error.what());
    }
  }
}

template <typename Item>
const Item& lookUp(const char* name, const std::vector<Item>& items, int id) {
  require(id >= 0 && size_t(id) < items.size(), "there is no ", name, " ", id);
  return items[id];
}

void checkElements(const char* name, double rows, double columns) { requireRange(name, rows * columns, 1, INT_MAX); }

void checkOptions(const Options& options) {
  requireRange("threads", options.threads, 1, kMaxThreads);
  requireRange("maxSlots", options.maxSlots, 1, kMaxStepRows);
  requireRange("maxStepTokens", options.maxStepTokens, 1, kMaxStepRows);
  requireRange("maxStepOutputs", options.maxStepOutputs, 1, kMaxStepRows);
  requireRange("maxPositions", options.maxPositions, 1, kMaxPositions);
}

class WeightChecker {
 public:
  void check(const Matrix& matrix) {
    require(!matrix.parts.empty(), "it has no parts");
    double rows = 0;
    for (const Tensor& part : matrix.parts) {
      checkTensor(part);
      require(part.type == matrix.type(), "its parts are stored in different types");
      requireEqual("the columns of each part", part.columns, matrix.columns());
      rows += part.rows;
    }
    requireRange("rows", rows, 1, kMaxDimension);
    checkElements("rows × columns", rows, matrix.columns());
  }

  void check(const Vector& vector) {
    double length = 0;
    for (const Tensor& part : vector.parts) {
      checkTensor(part);
      requireEqual("rows", part.rows, 1);
      require(!isQuantized(part.type), "it is quantised");
      length += part.columns;
    }
    requireRange("its length", length, 1, kMaxDimension);
    requireRange("offset", vector.offset, -FLT_MAX, FLT_MAX);
  }

  void checkTensor(const Tensor& tensor) {
    requireRange("rows", tensor.rows, 1, kMaxDimension);
    requireRange("columns", tensor.columns, 1, kMaxDimension);
    const int64_t elements = int64_t(tensor.rows) * tensor.columns;
    const auto* file = std::get_if<FileSource>(&tensor.source);
    require(!isQuantized(tensor.type) || (file && file->packed), "only a pack holds quantised rows");
    if (file) {
      const FileRows rows(tensor);
      require(file->offsetBytes >= 0, "offsetBytes is negative");
      requireRange("strideBytes", rows.strideBytes, rows.spanBytes(1), INT_MAX);
      const int64_t end = file->offsetBytes + int64_t(rows.spanBytes(rows.count));
      const int64_t size = fileBytes(file->path);
      require(end <= size, file->path, " is truncated: it has ", size, " bytes, but a tensor ends at byte ", end);
    } else if (const auto* random = std::get_if<RandomSource>(&tensor.source)) {
      requireRange("mean", random->mean, -FLT_MAX, FLT_MAX);
      requireRange("deviation", random->deviation, 0, FLT_MAX);
    } else {
      requireEqual("the number of values", std::get<std::vector<float>>(tensor.source).size(), elements);
    }
  }

 private:
  int64_t fileBytes(const std::string& path) {
    const auto [entry, added] = fileBytes_.try_emplace(path);
    if (added) {
      std::error_code error;
      entry->second = std::filesystem::file_size(path, error);
      require(!error, "cannot read ", path, ": ", error.message());
    }
    return entry->second;
  }

  std::map<std::string, int64_t> fileBytes_;
};

// Follows the operations in order, with what each leaves behind for the next.
class OperationChecker {
 public:
  OperationChecker(const Program& program, const Options& options)
      : program_(program),
        options_(options),
        written_(program.bufferWidths.size()),
        poolUsed_(program.poolWindowTokens.size()) {}

  void operator()(const Embed& embed) {
    const Matrix& tokens = useMatrix(embed.tokens, false);
    requireRange("the rows of the token embedding", tokens.rows(), program_.sample().vocabularySize, kMaxDimension);
    if (embed.positions) {
      const Matrix& positions = useMatrix(*embed.positions, false);
      requireEqual("the width of the position embedding", positions.columns(), tokens.columns());
      requireRange("maxPositions", options_.maxPositions, 1, positions.rows());
    }
    requireRange("scale", embed.scale, FLT_MIN, FLT_MAX);
    write(embed.output, tokens.columns());
  }

  void operator()(const Linear& linear) {
    const Matrix& matrix = useMatrix(linear.matrix, linear.gated, linear.goesByNeuron());
    require(linear.input != linear.output, "its input is also its output");
    read(linear.input, matrix.columns());
    checkNorm(linear.norm, matrix.columns());
    checkVector("the length of the bias", linear.bias, matrix.rows());
    const int width = linear.gated ? matrix.rows() / 2 : matrix.rows();
    if (linear.accumulate || linear.predicted) read(linear.output, width);
    require(!linear.outputNorm || linear.accumulate, "only an output that accumulates can have a norm");
    checkNorm(linear.outputNorm, width);
    checkNeurons(linear, matrix);
    write(linear.output, width);
  }

  void operator()(const Experts& experts) {
    const Matrix& router = useMatrix(experts.router, false);
    const int width = router.columns();
    requireRange("the number of experts", experts.experts.size(), 1, kMaxExperts);
    requireEqual("the rows of the router", router.rows(), experts.experts.size());
    requireRange("expertsPerToken", experts.expertsPerToken, 1, std::min(router.rows(), kMaxExpertsPerToken));
    const Matrix& first = useMatrix(experts.experts.front().down, false);
    checkEach("expert", experts.experts, [&](const Expert& expert) {
      const Matrix &up = useMatrix(expert.up, true), &down = useMatrix(expert.down, false);
      require(up.type() == first.type() && down.type() == first.type(), "the experts are stored in different types");
      require(up.rows() == 2 * first.columns() && up.columns() == width && down.rows() == width &&
                  down.columns() == first.columns(),
              "its matrices must be [2 × ", first.columns(), ", ", width, "] and [", width, ", ", first.columns(), "]");
      require(isHeldAsAsked(expert.up) && isHeldAsAsked(expert.down),
              "a router, embedding or output layer is no expert");
    });
    checkElements("maxStepTokens × expertsPerToken × an expert's width",
                  options_.maxStepTokens * experts.expertsPerToken, std::max(width, first.columns()));
    read(experts.input, width);
    checkNorm(experts.norm, width);
    read(experts.output, width);
  }

  void operator()(const Attend& attend) {
    requireRange("headSize", attend.headSize, 1, kMaxHeadSize);
    requireRange("heads", attend.heads, 1, kMaxDimension / kMaxHeadSize);
    requireRange("kvHeads", attend.kvHeads, 1, attend.heads);
    require(attend.heads % attend.kvHeads == 0, "heads must be a multiple of kvHeads");
    requireRange("scale", attend.scale, FLT_MIN, FLT_MAX);
    checkNorm(attend.queryNorm, attend.headSize);
    checkNorm(attend.keyNorm, attend.headSize);
    checkVector("the number of rotary frequencies", attend.rotaryFrequencies, attend.headSize / 2.0);
    lookUp("pool", program_.poolWindowTokens, attend.pool);
    poolUsed_[attend.pool] = true;
    read(attend.input, (attend.heads + 2 * attend.kvHeads) * attend.headSize);
    write(attend.output, attend.heads * attend.headSize);
  }

  void operator()(const Sample& sample) {
    const Matrix& matrix = useMatrix(sample.matrix, false);
    requireRange("vocabularySize", sample.vocabularySize, 1, matrix.rows());
    checkElements("maxStepOutputs × the vocabulary", options_.maxStepOutputs, matrix.rows());
    checkElements("maxSlots × the vocabulary", options_.maxSlots, matrix.rows());
    read(sample.input, matrix.columns());
    checkNorm(sample.norm, matrix.columns());
    require(std::ranges::count(poolUsed_, false) == 0, "no operation uses one of the pools");
  }

 private:
  // A back end may lay a gated matrix out with its halves interleaved, so it can have no other use.
  const Matrix& useMatrix(int id, bool gated, bool byNeuron = false) {
    const Matrix& matrix = lookUp("matrix", program_.matrices, id);
    require(!gated || (matrix.parts.size() == 2 && matrix.parts[0].rows == matrix.parts[1].rows),
            "a gated matrix must have two parts of one size");
    require(gated_.try_emplace(id, gated).first->second == gated, "matrix ", id, " is used both gated and not");
    const auto [use, isFirst] = byNeuron_.try_emplace(id, byNeuron);
    require(isFirst || !(byNeuron || use->second), "matrix ", id, " is held by neuron, so it can have no other use");
    return matrix;
  }

  // The experts of an operation share one kernel, so none may be a matrix that escapes a quantisation.
  bool isHeldAsAsked(int matrix) const {
    return quantizationByUse(program_, matrix, options_.quantization) == options_.quantization;
  }

  void checkNeurons(const Linear& linear, const Matrix& matrix) const {
    require(!linear.goesByNeuron() || matrix.parts.size() == 1, "a matrix that is held by neuron has one part");
    require(!linear.predicted || (linear.activation == Activation::relu && !linear.accumulate),
            "only a ReLU that does not accumulate can be predicted");
    require(!linear.sparse ||
                (linear.accumulate && linear.activation == Activation::none && !linear.norm && !linear.outputNorm),
            "a sparse linear accumulates, and has no norm or activation");
  }

  void read(int buffer, int width) const {
    requireEqual("the width of a buffer that it reads", lookUp("buffer", program_.bufferWidths, buffer), width);
    require(written_[buffer], "it reads buffer ", buffer, " before any operation writes it");
  }

  void write(int buffer, int width) {
    requireEqual("the width of its output", lookUp("buffer", program_.bufferWidths, buffer), width);
    written_[buffer] = true;
  }

  void checkVector(const char* name, std::optional<int> id, double expectedLength) const {
    if (!id) return;
    int length = 0;
    for (const Tensor& part : lookUp("vector", program_.vectors, *id).parts) length += part.columns;
    requireEqual(name, length, expectedLength);
  }

  void checkNorm(const std::optional<Norm>& norm, int width) const {
    if (!norm) return;
    checkVector("the length of a norm's weight", norm->weight, width);
    checkVector("the length of a norm's bias", norm->bias, width);
    requireRange("epsilon", norm->epsilon, 0, 1);
  }

  const Program& program_;
  const Options& options_;
  std::vector<bool> written_;
  std::vector<bool> poolUsed_;
  std::map<int, bool> gated_, byNeuron_;
};

void checkNeighbours(const Operation& first, const Operation& second) {
  const auto *up = std::get_if<Linear>(&first), *down = std::get_if<Linear>(&second);
  const bool isSparse = down && down->sparse;
  require(!isSparse || (up && up->activation == Activation::relu && !up->accumulate && up->output == down->input),
          "a sparse linear must read what a ReLU has just written");
  require(isSparse || !(up && up->predicted), "a sparse linear must follow a predicted one");
}

}  // namespace

void validateTensor(const Tensor& tensor) { WeightChecker().checkTensor(tensor); }

void validateProgram(const Program& program, const Options& options) {
  checkOptions(options);
  WeightChecker weights;
  checkEach("matrix", program.matrices, [&](const Matrix& matrix) { weights.check(matrix); });
  checkEach("vector", program.vectors, [&](const Vector& vector) { weights.check(vector); });
  checkEach("buffer", program.bufferWidths, [&](int width) {
    requireRange("its width", width, 1, kMaxDimension);
    checkElements("maxStepTokens × its width", options.maxStepTokens, width);
  });
  requireRange("the number of pools", program.poolWindowTokens.size(), 0, kMaxPools);
  checkEach("pool", program.poolWindowTokens, [](int window) { requireRange("its window", window, 1, INT_MAX); });

  const auto& operations = program.operations;
  require(operations.size() >= 2, "a program needs an embed and a sample");
  checkEach("operation", operations, [&](const Operation& operation) {
    require(std::holds_alternative<Embed>(operation) == (&operation == &operations.front()),
            "the first operation, and no other, must be an embed");
    require(std::holds_alternative<Sample>(operation) == (&operation == &operations.back()),
            "the last operation, and no other, must be a sample");
  });
  OperationChecker checker(program, options);
  checkEach("operation", operations, [&](const Operation& operation) {
    std::visit(checker, operation);
    if (&operation != &operations.front()) checkNeighbours(*(&operation - 1), operation);
  });
}

}  // namespace slipstream
