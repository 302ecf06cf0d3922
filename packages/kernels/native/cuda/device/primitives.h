// Every GPU instruction that the kernels use beyond plain C++. host/primitives.h replaces this header in the tests.
// Where Hopper has its own instruction, other cards get the nearest from sm_80, behind the same function.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define SLIPSTREAM_HOPPER 1
#else
#define SLIPSTREAM_HOPPER 0
#endif

#define SLIPSTREAM_DEVICE __device__ __forceinline__

namespace slipstream::cuda {

constexpr bool kHasClusters = SLIPSTREAM_HOPPER;
constexpr unsigned kAllLanes = 0xffffffff;

// Aligned to 1,024 bytes in a kernel that has no other shared memory.
SLIPSTREAM_DEVICE uint8_t* dynamicShared() {
  extern __shared__ __align__(1024) uint8_t shared[];
  return shared;
}

SLIPSTREAM_DEVICE uint32_t sharedAddress(const void* pointer) { return uint32_t(__cvta_generic_to_shared(pointer)); }

// ---- Lanes, threads and blocks

template <class T>
SLIPSTREAM_DEVICE T shuffleXor(T value, int mask) {
  return __shfl_xor_sync(kAllLanes, value, mask);
}

// Read from lane 0, which tells the compiler that it is uniform.
SLIPSTREAM_DEVICE int warpIndex() { return __shfl_sync(kAllLanes, int(threadIdx.x) / 32, 0); }

// Barrier 0 is __syncthreads().
SLIPSTREAM_DEVICE void syncThreads(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

SLIPSTREAM_DEVICE void syncCluster() {
#if SLIPSTREAM_HOPPER
  asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
#endif
}

// Lets the next kernel start, to run as far as its own waitForPrevious().
SLIPSTREAM_DEVICE void startNext() {
#if SLIPSTREAM_HOPPER
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Returns when the kernel before this one has ended and its writes are visible.
SLIPSTREAM_DEVICE void waitForPrevious() {
#if SLIPSTREAM_HOPPER
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Moves registers between a block's warpgroups. All of a warpgroup's threads call it.
template <int kRegisters, bool kMore>
SLIPSTREAM_DEVICE void setRegisters() {
#if SLIPSTREAM_HOPPER
  if constexpr (kMore) {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
  } else {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
  }
#endif
}

SLIPSTREAM_DEVICE uint64_t nowNanoseconds() {
  uint64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time)::"memory");
  return time;
}

// ---- Barriers in shared memory, whose phase flips each time the set number of threads has arrived

SLIPSTREAM_DEVICE void initBarrier(uint64_t* barrier, int arrivals) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(sharedAddress(barrier)), "r"(arrivals) : "memory");
}

SLIPSTREAM_DEVICE void arrive(uint64_t* barrier) {
  asm volatile("{.reg .b64 state; mbarrier.arrive.shared.b64 state, [%0];}" ::"r"(sharedAddress(barrier)) : "memory");
}

// Arrives at the same barrier in the cluster's block of this rank.
SLIPSTREAM_DEVICE void arriveInCluster(uint64_t* barrier, int rank) {
#if SLIPSTREAM_HOPPER
  asm volatile(
      "{.reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
      "mbarrier.arrive.shared::cluster.b64 _, [remote];}" ::"r"(sharedAddress(barrier)),
      "r"(rank)
      : "memory");
#endif
}

// Returns once the phase of this parity has completed. On a new barrier, parity 1 counts as completed.
SLIPSTREAM_DEVICE void waitForPhase(uint64_t* barrier, int parity) {
  asm volatile(
      "{.reg .pred done; WAIT:"
#if SLIPSTREAM_HOPPER
      "mbarrier.try_wait.parity.shared.b64 done, [%0], %1;"
#else
      "mbarrier.test_wait.parity.shared.b64 done, [%0], %1;"
#endif
      "@!done bra WAIT;}" ::"r"(sharedAddress(barrier)),
      "r"(parity)
      : "memory");
}

// ---- Copies from global to shared memory. A whole warp makes each call; sizes and addresses are multiples of 16.

// How many arrivals one finishCopies() makes.
constexpr int kCopyArrivals = SLIPSTREAM_HOPPER ? 1 : 32;

// `readOnce` makes a copy's bytes the first to leave L2.
SLIPSTREAM_DEVICE uint64_t cachePolicy(bool readOnce) {
  uint64_t first, normal;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(first));
  asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(normal));
  return readOnce ? first : normal;
}

SLIPSTREAM_DEVICE void copyAsync(uint8_t* to, const uint8_t* from, int bytes, uint64_t* barrier, uint64_t policy) {
#if SLIPSTREAM_HOPPER
  asm volatile(
      "{.reg .pred leader; elect.sync _|leader, 0xffffffff;"
      "@leader cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1], %2, [%3], %4;}" ::"r"(sharedAddress(to)),
      "l"(from), "r"(bytes), "r"(sharedAddress(barrier)), "l"(policy)
      : "memory");
#else
  for (int at = threadIdx.x % 32 * 16; at < bytes; at += 32 * 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(sharedAddress(to + at)), "l"(from + at) : "memory");
  }
#endif
}

// Copies to the same place in both blocks of a cluster of two.
SLIPSTREAM_DEVICE void copyAsyncToPair(uint8_t* to, const uint8_t* from, int bytes, uint64_t* barrier) {
#if SLIPSTREAM_HOPPER
  asm volatile(
      "{.reg .pred leader; elect.sync _|leader, 0xffffffff;"
      "@leader cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
      " [%0], [%1], %2, [%3], %4;}" ::"r"(sharedAddress(to)),
      "l"(from), "r"(bytes), "r"(sharedAddress(barrier)), "h"(uint16_t(0b11))
      : "memory");
#endif
}

// The barrier's phase completes when the copies that named it, `bytes` in all, have landed.
SLIPSTREAM_DEVICE void finishCopies(uint64_t* barrier, int bytes) {
#if SLIPSTREAM_HOPPER
  asm volatile(
      "{.reg .pred leader; elect.sync _|leader, 0xffffffff;"
      "@leader mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;}" ::"r"(sharedAddress(barrier)),
      "r"(bytes)
      : "memory");
#else
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(sharedAddress(barrier)) : "memory");
#endif
}

// One thread's own copies, which need no barrier.
SLIPSTREAM_DEVICE void copyWordAsync(float* to, const float* from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(sharedAddress(to)), "l"(from) : "memory");
}

SLIPSTREAM_DEVICE void waitForWordCopies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// One thread asks for these bytes to be brought into L2.
SLIPSTREAM_DEVICE void prefetch(const void* from, int bytes) {
#if SLIPSTREAM_HOPPER
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
#endif
}

// Makes this thread's writes to shared memory visible to the tensor cores and the copy engine.
SLIPSTREAM_DEVICE void publishShared() {
#if SLIPSTREAM_HOPPER
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

// ---- Arithmetic. A pair is two bf16 values in one word, the first in the low half.

SLIPSTREAM_DEVICE uint32_t packPair(float first, float second) {
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

SLIPSTREAM_DEVICE uint32_t fmaPair(uint32_t a, uint32_t b, uint32_t c) {
  uint32_t pair;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(pair) : "r"(a), "r"(b), "r"(c));
  return pair;
}

// (word & mask) ^ bits, in the one instruction that the compiler does not find when both are constants.
SLIPSTREAM_DEVICE uint32_t maskThenXor(uint32_t word, uint32_t mask, uint32_t bits) {
  uint32_t result;
  asm("lop3.b32 %0, %1, %2, %3, (0xf0 & 0xcc) ^ 0xaa;" : "=r"(result) : "r"(word), "r"(mask), "r"(bits));
  return result;
}

// A word's even or odd bytes, each extended by its sign to 16 bits.
SLIPSTREAM_DEVICE uint32_t widenBytes(uint32_t word, bool odd) {
  uint32_t halves;
  asm("prmt.b32 %0, %1, 0, %2;" : "=r"(halves) : "r"(word), "r"(odd ? 0xb391 : 0xa280));
  return halves;
}

// Two fp8 codes, the first in the low byte.
SLIPSTREAM_DEVICE uint32_t packFp8(float first, float second) {
  uint16_t codes = 0;
#if __CUDA_ARCH__ >= 890
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(codes) : "f"(second), "f"(first));
#endif
  return codes;
}

SLIPSTREAM_DEVICE float fastExp2(float x) {
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

SLIPSTREAM_DEVICE float fastReciprocal(float x) {
  float y;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

// ---- One warp's tensor-core instructions

// Four 8 × 8 matrices of 16-bit values. Lanes 8i to 8i + 7 give the rows of matrix i.
template <bool kTransposed>
SLIPSTREAM_DEVICE void loadMatrices(uint32_t (&to)[4], uint32_t rowAddress) {
#define SLIPSTREAM_LDMATRIX(TRANS)                                                         \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" TRANS ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                        \
               : "r"(rowAddress)                                                           \
               : "memory")
  if constexpr (kTransposed) {
    SLIPSTREAM_LDMATRIX(".trans");
  } else {
    SLIPSTREAM_LDMATRIX("");
  }
}

// sums[16 × 8] += a[16 × 32 bytes] · b[32 bytes × 8]
template <bool kFp8>
SLIPSTREAM_DEVICE void warpMma(float* sums, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#define SLIPSTREAM_MMA(SHAPE, TYPE)                                          \
  asm("mma.sync.aligned." SHAPE ".row.col.f32." TYPE "." TYPE                \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (!kFp8) SLIPSTREAM_MMA("m16n8k16", "bf16");
#if __CUDA_ARCH__ >= 890
  if constexpr (kFp8) SLIPSTREAM_MMA("m16n8k32", "e4m3");
#endif
}

}  // namespace slipstream::cuda
