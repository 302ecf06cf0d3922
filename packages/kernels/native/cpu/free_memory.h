#pragma once

#include <cstdint>

namespace slipstream::cpu {

// What can still be allocated without swapping or passing a cgroup's limit.
int64_t freeMemoryBytes();

}  // namespace slipstream::cpu
