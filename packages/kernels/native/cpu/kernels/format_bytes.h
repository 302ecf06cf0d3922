// int8 and int4 weights, with the members of Int16Format. Inputs are rounded to int8, with a scale for each row and
// group. A group's sum is exact, and groups are added in order.
#pragma once

template <int kBits>
struct ByteFormat {
  using Dot = ByteDot<kBits>;
  static constexpr int kMaxRows = kByteTileRows;
  static constexpr int kQuad = 4;  // elements a lane
  static constexpr int kQuadsPerLine = 8 / kBits;
  static constexpr int kLines = kGroup / kQuad / kQuadsPerLine;
  // A panel is [group][scales, then lines of [output][4 bytes]]. At four bits, the high nibbles hold the next quad. A
  // lane of the scales holds the bf16 of the first vector's output in its low half, and the second's in its high half.
  static constexpr size_t kGroupBytes = kVectorBytes + kLines * kPanelLineBytes;

  static size_t panelBytes(int groups) { return groups * kGroupBytes; }
  static size_t scaleOffset(int lane) { return lane % kLanes * sizeof(float) + lane / kLanes * sizeof(uint16_t); }
  static size_t quadOffset(int lane, int line) { return kVectorBytes + line * kPanelLineBytes + lane * kQuad; }

  // A QuantizedRow's words are a lane's, but for the offset of eight-bit codes.
  static void pack(const StoredRows& given, Place place, Scratch& scratch) {
    static_assert(kBits == 8 ? Dot::kOffset == 0 || Dot::kOffset == 0x80 : Dot::kOffset == 8);
    const StoredRows rows = isQuantized(given.type) ? given : quantized(given, scratch);
    const QuantizedRow layout(rows.type, rows.columns);
    interleave(rows.data, rows.strideBytes, rows.count, layout.groups * kLines,
               kBits == 8 ? Dot::kOffset * 0x01010101u : 0, [place](unsigned word) {
                 return place.panel + word / kLines * kGroupBytes + quadOffset(place.lane, word % kLines);
               });
    for (int row = 0; row < rows.count; ++row) {
      std::byte* scales = place.panel + scaleOffset(place.lane + row);
      const std::byte* stored = rows.row(row);
      for (int group = 0; group < layout.groups; ++group)
        store(scales + group * kGroupBytes, layout.scale(stored, group));
    }
  }

  static StoredRows quantized(const StoredRows& rows, Scratch& scratch) {
    constexpr StoredType kType = kBits == 8 ? StoredType::int8 : StoredType::int4;
    const size_t strideBytes = rowBytes(kType, rows.columns);
    std::byte* data = scratch.reserve<std::byte>(rows.count * strideBytes);
    for (int row = 0; row < rows.count; ++row) quantizeRow<kBits>(rows, row, data + row * strideBytes);
    return {kType, rows.columns, rows.count, data, strideBytes};
  }

  static float weight(const std::byte* panel, int lane, int input) {
    const std::byte* group = panel + input / kGroup * kGroupBytes;
    const int quad = input % kGroup / kQuad;
    const int byte = load<uint8_t>(group + quadOffset(lane, quad / kQuadsPerLine) + input % kQuad);
    const int held = kBits == 4 ? byte >> quad % 2 * 4 & 0xf : byte;
    return fromBf16(load<uint16_t>(group + scaleOffset(lane))) * int8_t(held - Dot::kOffset);
  }

  // A tile's inputs are [group][row] of these.
  struct InputGroup {
    int8_t codes[kGroup];
    float scale;
    int32_t start;
  };

  static size_t inputBytes(int groups) { return groups * sizeof(InputGroup); }

  static void encode(const float* values, int groups, std::byte* tile, int row, int rows) {
    constexpr float kMaxCode = 127;
    for (int group = 0; group < groups; ++group, values += kGroup) {
      InputGroup& input = reinterpret_cast<InputGroup*>(tile)[group * rows + row];
      const float greatest = greatestMagnitude(values, kGroup);
      const float factor = kMaxCode / greatest;
      U32 sum{};
      for (int i = 0; i < kGroup; i += kLanes) {
        const I32 codes = roundToInt(load(values + i) * factor);
        store(input.codes + i, toBytes(codes));
        sum += U32(codes);
      }
      input.scale = greatest * (1 / kMaxCode);
      input.start = Dot::start(int32_t(-Dot::kOffset * sumOfLanes(sum)));
    }
  }

  template <int kRows>
  SLIPSTREAM_INLINE static void multiplyQuad(I32 first, I32 second, const InputGroup* inputs, int quad,
                                             I32 (&sums)[kRows][kPanelVectors]) {
    SLIPSTREAM_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const I32 codes = splat(load<int32_t>(inputs[row].codes + quad * kQuad));
      sums[row][0] = Dot::add(sums[row][0], first, codes);
      sums[row][1] = Dot::add(sums[row][1], second, codes);
    }
  }

  template <int kRows>
  [[gnu::noinline]] static void multiply(const std::byte* panel, const std::byte* tile, int groups,
                                         F32 (*result)[kPanelVectors], Prefetcher prefetcher) {
    constexpr int32_t kLowNibbles = 0x0f0f0f0f;
    const auto* inputs = reinterpret_cast<const InputGroup*>(tile);
    F32 totals[kRows][kPanelVectors] = {};
    for (int group = 0; group < groups; ++group, panel += kGroupBytes, inputs += kRows) {
      I32 sums[kRows][kPanelVectors];
      SLIPSTREAM_EACH_SUM(row, vector, kRows) sums[row][vector] = splat(Dot::kOffset ? inputs[row].start : 0);
      prefetcher.advance(1);
      SLIPSTREAM_UNROLL
      for (int line = 0; line < kLines; ++line) {
        const I32 first = load<I32>(panel + quadOffset(0, line)), second = load<I32>(panel + quadOffset(kLanes, line));
        prefetcher.advance();
        if constexpr (kBits == 8) {
          multiplyQuad(first, second, inputs, line, sums);
        } else {
          multiplyQuad(first & kLowNibbles, second & kLowNibbles, inputs, 2 * line, sums);
          multiplyQuad(first >> 4 & kLowNibbles, second >> 4 & kLowNibbles, inputs, 2 * line + 1, sums);
        }
      }
      const F32 scales[kPanelVectors] = {F32(load<U32>(panel) << 16), F32(load<U32>(panel) & 0xffff0000)};
      SLIPSTREAM_EACH_SUM(row, vector, kRows) {
        const F32 sum = toFloats(Dot::finish(sums[row][vector]));
        totals[row][vector] = multiplyAdd(sum, scales[vector] * inputs[row].scale, totals[row][vector]);
      }
    }
    SLIPSTREAM_EACH_SUM(row, vector, kRows) result[row][vector] = totals[row][vector];
  }

  static constexpr int kProductsPerLane = kQuad;
  SLIPSTREAM_INLINE static I32 peakStep(I32 sum, I32 a, I32 b) { return Dot::add(sum, a, b); }
};
