// The vector types, kLanes wide. The compiler's own operators serve for all that vector_portable.h does not list.
#pragma once

constexpr int kVectorBytes = 4 * kLanes;

using F32 = float __attribute__((vector_size(kVectorBytes)));
using I32 = int32_t __attribute__((vector_size(kVectorBytes)));
using U32 = uint32_t __attribute__((vector_size(kVectorBytes)));
using I16 = int16_t __attribute__((vector_size(kVectorBytes)));
using I8 = int8_t __attribute__((vector_size(kVectorBytes)));
// One narrow element for each lane.
using Words = int16_t __attribute__((vector_size(2 * kLanes)));
using Bytes = int8_t __attribute__((vector_size(kLanes)));
