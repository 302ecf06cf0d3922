#include "cuda/kernels/heads.h"

#include <algorithm>

#include "cuda/kernels/head_octets.h"
#include "cuda/kernels/threads.h"

namespace slipstream::cuda {
namespace {

// The greatest whose stored form is finite. Elements past 57,344 saturate.
constexpr float kMaxScale = 128;

// A block is a row, and a thread a pair.
__global__ void rotationsKernel(const RotationArguments a) {
  startNext();
  const float angle = float(a.positions[blockIdx.x]) * a.frequencies[threadIdx.x];
  const float2 rotation = {cosf(angle), sinf(angle)};
  waitAndStamp(a.stamp);
  reinterpret_cast<float2*>(a.rotations + blockIdx.x * a.headWidth)[threadIdx.x] = rotation;
}

// The codes are interleaved so that attention unpacks neighbours from one word's even bytes, then from its odd ones.
SLIPSTREAM_DEVICE void storeFp8(const HeadStore& store, const HeadPlace& place, int cacheToken, const Octet& octet,
                                float scale) {
  uint8_t* head = place.cachedHead(store, cacheToken);
  const int token = cacheToken % kBlockTokens, side = place.side(store);
  const Octet interleaved = Octet::of([&](int i) { return octet[(i & 4) | (i & 1) << 1 | (i & 2) >> 1]; });
  interleaved.times(1 / scale).storeFp8(head + store.layout.fp8Offset(token, side, place.element));
  if (place.element == 0)
    *reinterpret_cast<uint16_t*>(head + store.layout.fp8ScaleOffset(token, side)) = toBf16(scale * kFp8ToBf16);
}

// A block is a row, and neighbouring lanes share a head.
__global__ void storeHeadsKernel(const StoreHeadsArguments a) {
  startNext();
  const HeadStore& store = a.store;
  const int row = blockIdx.x, headLanes = store.layout.headWidth / 8;
  const int cacheToken = store.cacheTokens[row];
  const int columns = (store.heads + 2 * store.kvHeads) * store.layout.headWidth;
  waitAndStamp(a.stamp);
  if (cacheToken < 0) return;
  for (int first = 0; first < columns; first += blockDim.x * 8) {
    const int column = first + threadIdx.x * 8;
    const HeadPlace place(store, column);
    Octet octet = column < columns ? Octet::loadBf16(a.input.at(row, column * 2)) : Octet{};
    const float squares = reduceLanes(octet.sumOfSquares(), headLanes, Add{});
    const HeadNorm norm = place.isQuery(store) ? a.queryNorm : a.keyNorm;
    if (norm.weights && place.side(store) == 0) {
      octet = octet.times(rsqrtf(squares / a.headSize + norm.epsilon)).times(Octet::load(norm.weights + place.element));
    }
    if (place.rotates(store)) octet = rotate(octet, place.loadRotations(store, row));
    const float greatest = reduceLanes(octet.greatestMagnitude(), headLanes, Greater{});
    if (store.layout.fp8 && !place.isQuery(store) && column < columns) {
      storeFp8(store, place, cacheToken, octet, fminf(fp8HeadScale(greatest), kMaxScale));
    } else {
      place.storeBf16(store, row, cacheToken, octet);
    }
  }
}

}  // namespace

void launchRotations(Stream& stream, const RotationArguments& arguments, int rows) {
  stream.launch(rotationsKernel, {rows, arguments.headWidth / 2}, arguments);
}

void launchStoreHeads(Stream& stream, const StoreHeadsArguments& arguments, int rows) {
  const HeadStore& store = arguments.store;
  const int octets = (store.heads + 2 * store.kvHeads) * store.layout.headWidth / 8;
  stream.launch(storeHeadsKernel, {rows, std::min(roundUp(octets, 32), rows > 128 ? 256 : 768)}, arguments);
}

}  // namespace slipstream::cuda
