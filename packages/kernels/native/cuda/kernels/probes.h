// Kernels that measure the card, and one that notes the time.
#pragma once

#include "cuda/gpu.h"
#include "runner/backend.h"

namespace slipstream::cuda {

// Notes when the kernel before it ended.
void launchStamp(Stream& stream, uint64_t* stamp);

// Reads device memory, and multiplies tiles that never leave shared memory, as fast as the card can.
Ceilings probeCeilings(Stream& stream, const Card& card, bool fp8);

}  // namespace slipstream::cuda
