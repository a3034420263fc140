// Single instructions that only the tensor methods' kernels need. See also cuda/common/ptx.cuh.
#pragma once

#include <cstdint>

namespace batchlin::cuda {

// 16 bytes from global to shared memory. It is predicated here because the compiler would work the
// addresses out anew inside a branch.
__device__ __forceinline__ void copyChunkIf(bool wanted, uint32_t to, uintptr_t from) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %0, 0; @p cp.async.cg.shared.global [%1], [%2], 16; }" ::"r"(
          int{wanted}),
      "r"(to), "l"(from)
      : "memory");
}

// NaN if either is.
__device__ __forceinline__ float largerOrNaN(float a, float b) {
  float larger;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(larger) : "f"(a), "f"(b));
  return larger;
}

__device__ __forceinline__ double largerOrNaN(double a, double b) {
  return (a > b) | (a != a) ? a : b;
}

// Good to 2^-22 from 0.5 to 2, and to two units in the last place elsewhere.
__device__ __forceinline__ float roughLog2(float x) {
  float y;
  asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

// Good to about one unit in the last place.
__device__ __forceinline__ float roughRoot(float x) {
  float y;
  asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

// Good to 2^-21 from -pi to pi.
__device__ __forceinline__ float roughCos(float x) {
  float y;
  asm("cos.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

// Good to some 20 bits.
__device__ __forceinline__ double roughInverse(double x) {
  double y;
  asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(y) : "d"(x));
  return y;
}

}  // namespace batchlin::cuda
