#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

#include "cpu/kernels.h"

namespace slipstream::cpu {

using Factory = std::unique_ptr<Kernels>(ThreadPool& pool);
// clang-format off
namespace avx512 { Factory createKernels; }
namespace avx2 { Factory createKernels; }
namespace neon { Factory createKernels; }
namespace portable { Factory createKernels; }
// clang-format on

// Each test covers the features that kernels/target.cpp enables for its target. Any processor with AVX2 has F16C.
std::vector<Target> supportedTargets() {
  std::vector<Target> targets;
#if defined(__x86_64__)
  const bool hasAvx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (hasAvx2 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni")) {
    targets.push_back({"avx512", "AVX-512", avx512::createKernels});
  }
  if (hasAvx2) targets.push_back({"avx2", "AVX2", avx2::createKernels});
#elif defined(__aarch64__) && defined(__linux__)
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) targets.push_back({"neon", "NEON", neon::createKernels});
#elif defined(__aarch64__) && defined(__APPLE__)
  targets.push_back({"neon", "NEON", neon::createKernels});
#endif
  targets.push_back({"portable", "portable kernels", portable::createKernels});
  return targets;
}

}  // namespace slipstream::cpu
