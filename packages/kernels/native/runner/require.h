// The checks that validation is written in. A message is only put together once a check has failed.
#pragma once

#include <sstream>
#include <stdexcept>

namespace slipstream {

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(Parts... parts) {
  std::ostringstream message;
  message.precision(12);
  (message << ... << parts);
  throw std::invalid_argument(message.str());
}

template <typename... Parts>
void require(bool holds, const Parts&... parts) {
  if (!holds) refuse(parts...);
}

// Both ends are included, and NaN is outside every range.
inline void requireRange(const char* name, double value, double least, double greatest) {
  require(value >= least && value <= greatest, name, " must be from ", least, " to ", greatest, ", but is ", value);
}

inline void requireEqual(const char* name, double value, double expected) {
  require(value == expected, name, " must be ", expected, ", but is ", value);
}

}  // namespace slipstream
