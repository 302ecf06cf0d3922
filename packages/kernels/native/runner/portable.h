// Marks the functions that both back ends share, so that nvcc compiles them for the device too.
#pragma once

#ifdef __CUDACC__
#define SLIPSTREAM_SHARED __host__ __device__ __forceinline__
#else
#define SLIPSTREAM_SHARED __attribute__((always_inline)) inline
#endif
