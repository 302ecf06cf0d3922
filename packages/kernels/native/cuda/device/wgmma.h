// Hopper's version of kernels/tile_mma.h. The instruction names each of its sums, so macros spell out the lists.
#pragma once

namespace slipstream::cuda {

SLIPSTREAM_DEVICE uint64_t descriptorOf(SharedTile tile) {
  constexpr uint32_t kSwizzle128 = 1 << 30;
  uint64_t descriptor;
  asm("mov.b64 %0, {%1, %2};" : "=l"(descriptor) : "r"(tile.pieces), "r"(tile.groupBytes / 16 | kSwizzle128));
  return descriptor;
}

#define SLIPSTREAM_NAMES_4 "%0, %1, %2, %3"
#define SLIPSTREAM_NAMES_8 SLIPSTREAM_NAMES_4 ", %4, %5, %6, %7"
#define SLIPSTREAM_NAMES_16 SLIPSTREAM_NAMES_8 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define SLIPSTREAM_NAMES_32 \
  SLIPSTREAM_NAMES_16 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define SLIPSTREAM_NAMES_64                                                                                     \
  SLIPSTREAM_NAMES_32                                                                                           \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, " \
  "%53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define SLIPSTREAM_NAMES_128                                                                                     \
  SLIPSTREAM_NAMES_64                                                                                            \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, %84, "  \
  "%85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98, %99, %100, %101, %102, %103, %104, "    \
  "%105, %106, %107, %108, %109, %110, %111, %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, " \
  "%123, %124, %125, %126, %127"

#define SLIPSTREAM_SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SLIPSTREAM_SUMS_8(i) SLIPSTREAM_SUMS_4(i), SLIPSTREAM_SUMS_4(i + 4)
#define SLIPSTREAM_SUMS_16(i) SLIPSTREAM_SUMS_8(i), SLIPSTREAM_SUMS_8(i + 8)
#define SLIPSTREAM_SUMS_32(i) SLIPSTREAM_SUMS_16(i), SLIPSTREAM_SUMS_16(i + 16)
#define SLIPSTREAM_SUMS_64(i) SLIPSTREAM_SUMS_32(i), SLIPSTREAM_SUMS_32(i + 32)
#define SLIPSTREAM_SUMS_128(i) SLIPSTREAM_SUMS_64(i), SLIPSTREAM_SUMS_64(i + 64)

#define SLIPSTREAM_WGMMA_START(N, K, TYPE, COUNT, ADD) \
  "{.reg .pred add; setp.ne.b32 add, %" #ADD           \
  ", 0;"                                               \
  "wgmma.mma_async.sync.aligned.m64n" #N "k" #K ".f32." #TYPE "." #TYPE " {" SLIPSTREAM_NAMES_##COUNT "}, "

// ADD to FLIP are the numbers of the operands that follow the sums.
#define SLIPSTREAM_WGMMA(N, COUNT, ADD, B, A0, A1, A2, A3, FLIP)                                                    \
  template <bool kFp8>                                                                                              \
  SLIPSTREAM_DEVICE void tileMma(float(&sums)[COUNT], SharedTile a, SharedTile b, bool add) {                       \
    if constexpr (kFp8) {                                                                                           \
      asm volatile(SLIPSTREAM_WGMMA_START(N, 32, e4m3, COUNT, ADD) "%" #A0 ", %" #B ", add, 1, 1;}"                 \
                   : SLIPSTREAM_SUMS_##COUNT(0)                                                                     \
                   : "r"(int(add)), "l"(descriptorOf(b)), "l"(descriptorOf(a)));                                    \
    } else {                                                                                                        \
      asm volatile(SLIPSTREAM_WGMMA_START(N, 16, bf16, COUNT, ADD) "%" #A0 ", %" #B ", add, 1, 1, 0, 0;}"           \
                   : SLIPSTREAM_SUMS_##COUNT(0)                                                                     \
                   : "r"(int(add)), "l"(descriptorOf(b)), "l"(descriptorOf(a)));                                    \
    }                                                                                                               \
  }                                                                                                                 \
  template <bool kTransposed>                                                                                       \
  SLIPSTREAM_DEVICE void tileMmaFromRegisters(float(&sums)[COUNT], const uint32_t(&a)[4], SharedTile b, bool add) { \
    asm volatile(SLIPSTREAM_WGMMA_START(N, 16, bf16, COUNT, ADD) "{%" #A0 ", %" #A1 ", %" #A2 ", %" #A3 "}, %" #B   \
                                                                 ", add, 1, 1, %" #FLIP ";}"                        \
                 : SLIPSTREAM_SUMS_##COUNT(0)                                                                       \
                 : "r"(int(add)), "l"(descriptorOf(b)), "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]),                 \
                   "n"(int(kTransposed)));                                                                          \
  }

SLIPSTREAM_WGMMA(8, 4, 4, 5, 6, 7, 8, 9, 10)
SLIPSTREAM_WGMMA(16, 8, 8, 9, 10, 11, 12, 13, 14)
SLIPSTREAM_WGMMA(32, 16, 16, 17, 18, 19, 20, 21, 22)
SLIPSTREAM_WGMMA(64, 32, 32, 33, 34, 35, 36, 37, 38)
SLIPSTREAM_WGMMA(128, 64, 64, 65, 66, 67, 68, 69, 70)
SLIPSTREAM_WGMMA(256, 128, 128, 129, 130, 131, 132, 133, 134)

SLIPSTREAM_DEVICE void beginMmas() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

SLIPSTREAM_DEVICE void commitMmas() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kPending>
SLIPSTREAM_DEVICE void waitForMmas() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

template <int kCount>
SLIPSTREAM_DEVICE void pin(float (&values)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+f"(values[i])::"memory");
}

template <int kCount>
SLIPSTREAM_DEVICE void pin(uint32_t (&values)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+r"(values[i])::"memory");
}

}  // namespace slipstream::cuda
