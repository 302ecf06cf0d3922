#include "runner/tensor_reader.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <stdexcept>
#include <system_error>

#include "runner/floats.h"
#include "runner/random_weights.h"

// On x86, fmaf is a library call unless the function is compiled for a processor that has the instruction.
#if defined(__x86_64__) && defined(__GLIBC__)
#define SLIPSTREAM_WITH_FMA __attribute__((target_clones("avx512f", "fma", "default")))
#else
#define SLIPSTREAM_WITH_FMA
#endif

namespace slipstream {
namespace {

class File {
 public:
  explicit File(const std::string& path) : path_(path), descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (descriptor_ < 0) fail();
  }
  File(const File&) = delete;
  ~File() { close(descriptor_); }

  void read(int64_t offset, size_t bytes, void* destination) const {
    for (size_t done = 0; done < bytes;) {
      const ssize_t count = pread(descriptor_, static_cast<char*>(destination) + done, bytes - done, offset + done);
      if (count == 0) throw std::runtime_error(path_ + " is truncated: it ends inside a tensor");
      if (count < 0 && errno != EINTR) fail();
      done += std::max<ssize_t>(count, 0);
    }
  }

 private:
  [[noreturn]] void fail() const { throw std::system_error(errno, std::generic_category(), "cannot read " + path_); }

  const std::string& path_;
  const int descriptor_;
};

// Takes a cache line's worth of columns at a time, so that each line of the destination is written once.
template <typename Element>
void readTransposed(const Tensor& tensor, const FileSource& source, int firstRow, int rowCount, Element* destination) {
  constexpr int kBandColumns = 64 / sizeof(Element);
  const File file(source.path);
  std::vector<Element> band(size_t(kBandColumns) * rowCount);  // [column, row]
  for (int firstColumn = 0; firstColumn < tensor.columns; firstColumn += kBandColumns) {
    const int columns = std::min(kBandColumns, tensor.columns - firstColumn);
    const int columnsPerRead = rowCount == tensor.rows ? columns : 1;
    for (int column = 0; column < columns; column += columnsPerRead) {
      const int64_t element = int64_t(firstColumn + column) * tensor.rows + firstRow;
      file.read(source.offsetBytes + element * sizeof(Element), sizeof(Element) * rowCount * columnsPerRead,
                band.data() + size_t(column) * rowCount);
    }
    for (int row = 0; row < rowCount; ++row) {
      Element* line = destination + size_t(row) * tensor.columns + firstColumn;
      for (int column = 0; column < columns; ++column) line[column] = band[size_t(column) * rowCount + row];
    }
  }
}

template <typename Value>
[[gnu::always_inline]] inline void store(StoredType type, size_t count, void* destination, Value value) {
  auto* narrow = static_cast<uint16_t*>(destination);
  if (type == StoredType::bf16) {
    for (size_t i = 0; i < count; ++i) narrow[i] = toBf16(value(i));
  } else if (type == StoredType::f16) {
    for (size_t i = 0; i < count; ++i) narrow[i] = toF16(value(i));
  } else {
    for (size_t i = 0; i < count; ++i) static_cast<float*>(destination)[i] = value(i);
  }
}

SLIPSTREAM_WITH_FMA void storeRandom(StoredType type, RandomSource source, uint32_t first, size_t count, void* to) {
  store(type, count, to, [=](uint32_t i) __attribute__((always_inline)) { return randomWeight(source, first + i); });
}

}  // namespace

void readRows(const Tensor& tensor, int firstRow, int rowCount, void* destination) {
  const size_t first = size_t(firstRow) * tensor.columns;
  const size_t count = size_t(rowCount) * tensor.columns;
  const size_t elementBytes = storedBytes(tensor.type);
  if (const auto* random = std::get_if<RandomSource>(&tensor.source)) {
    storeRandom(tensor.type, *random, first, count, destination);
  } else if (const auto* values = std::get_if<std::vector<float>>(&tensor.source)) {
    store(tensor.type, count, destination, [&](size_t i) { return (*values)[first + i]; });
  } else if (const auto& file = std::get<FileSource>(tensor.source); !file.transposed) {
    File(file.path).read(file.offsetBytes + first * elementBytes, count * elementBytes, destination);
  } else if (tensor.type == StoredType::f32) {
    readTransposed(tensor, file, firstRow, rowCount, static_cast<float*>(destination));
  } else {
    readTransposed(tensor, file, firstRow, rowCount, static_cast<uint16_t*>(destination));
  }
}

std::vector<float> readVector(const Vector& vector) {
  std::vector<float> values;
  for (const Tensor& part : vector.parts) {
    values.resize(values.size() + part.columns);
    const auto destination = values.end() - part.columns;
    if (part.type == StoredType::f32) {
      readRows(part, 0, 1, &*destination);
      continue;
    }
    std::vector<uint16_t> narrow(part.columns);
    readRows(part, 0, 1, narrow.data());
    std::ranges::transform(narrow, destination, [&](uint16_t bits) {
      return part.type == StoredType::bf16 ? fromBf16(bits) : fromF16(bits);
    });
  }
  if (vector.offset != 0) {
    for (float& value : values) value += vector.offset;
  }
  return values;
}

}  // namespace slipstream
