// Counting in whole units.
#pragma once

#include <type_traits>

#include "runner/portable.h"

namespace slipstream {

template <typename T>
SLIPSTREAM_SHARED constexpr T divideUp(T value, std::type_identity_t<T> unit) {
  return (value + unit - 1) / unit;
}

template <typename T>
SLIPSTREAM_SHARED constexpr T roundUp(T value, std::type_identity_t<T> unit) {
  return divideUp(value, unit) * unit;
}

}  // namespace slipstream
