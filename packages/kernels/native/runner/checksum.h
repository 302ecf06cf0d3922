// CRC-32C of rows, with the processor's instruction where it has one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace slipstream {

// Continues each checksum over `bytes` bytes of its own row.
void checksumRows(const std::byte* rows, size_t strideBytes, size_t bytes, std::span<uint32_t> checksums);

}  // namespace slipstream
