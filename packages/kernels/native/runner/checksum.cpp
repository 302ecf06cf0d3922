#include "runner/checksum.h"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

#include <array>
#include <cstring>

namespace slipstream {
namespace {

constexpr uint32_t kReflectedPolynomial = 0x82f63b78;
// The instruction takes several cycles, and a processor can start more than one in each.
constexpr size_t kRowsAtOnce = 8;

constexpr std::array<uint32_t, 256> kByteRemainders = [] {
  std::array<uint32_t, 256> remainders = {};
  for (uint32_t byte = 0; byte < remainders.size(); ++byte) {
    uint32_t& remainder = remainders[byte] = byte;
    for (int bit = 0; bit < 8; ++bit) remainder = remainder >> 1 ^ (remainder & 1) * kReflectedPolynomial;
  }
  return remainders;
}();

// These are assembly so that the file builds for the baseline instruction set.
#if defined(__x86_64__)
bool hasInstruction() { return __builtin_cpu_supports("sse4.2"); }
void addWord(uint64_t& state, uint64_t word) { asm("crc32q %1, %0" : "+r"(state) : "rm"(word)); }
#elif defined(__aarch64__) && defined(__linux__)
bool hasInstruction() { return getauxval(AT_HWCAP) & HWCAP_CRC32; }
void addWord(uint64_t& state, uint64_t word) {
  asm(".arch_extension crc\n\tcrc32cx %w0, %w0, %1" : "+r"(state) : "r"(word));
}
#else
bool hasInstruction() { return false; }
void addWord(uint64_t&, uint64_t) {}
#endif

// The states stay in registers only if every loop over them is unrolled.
template <size_t kRows>
void checksumTogether(const std::byte* rows, size_t strideBytes, size_t bytes, uint32_t* checksums) {
  const size_t wordBytes = hasInstruction() ? bytes / sizeof(uint64_t) * sizeof(uint64_t) : 0;
  uint64_t states[kRows];
#pragma GCC unroll 8
  for (size_t row = 0; row < kRows; ++row) states[row] = uint32_t(~checksums[row]);
  for (size_t at = 0; at < wordBytes; at += sizeof(uint64_t)) {
#pragma GCC unroll 8
    for (size_t row = 0; row < kRows; ++row) {
      uint64_t word;
      memcpy(&word, rows + row * strideBytes + at, sizeof word);
      addWord(states[row], word);
    }
  }
#pragma GCC unroll 8
  for (size_t row = 0; row < kRows; ++row) checksums[row] = uint32_t(states[row]);
  for (size_t row = 0; row < kRows; ++row) {
    uint32_t state = checksums[row];
    for (size_t at = wordBytes; at < bytes; ++at) {
      state = state >> 8 ^ kByteRemainders[uint8_t(state) ^ uint8_t(rows[row * strideBytes + at])];
    }
    checksums[row] = ~state;
  }
}

}  // namespace

void checksumRows(const std::byte* rows, size_t strideBytes, size_t bytes, std::span<uint32_t> checksums) {
  size_t row = 0;
  for (; row + kRowsAtOnce <= checksums.size(); row += kRowsAtOnce) {
    checksumTogether<kRowsAtOnce>(rows + row * strideBytes, strideBytes, bytes, &checksums[row]);
  }
  for (; row < checksums.size(); ++row) checksumTogether<1>(rows + row * strideBytes, 0, bytes, &checksums[row]);
}

}  // namespace slipstream
