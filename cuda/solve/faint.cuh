// Right-hand sides and diagonals near the ends of a type's range.
//
// The terms of a substitution are about as large as its right-hand side. Where that is nearly
// subnormal they would round coarsely, so it is scaled by a power of two, and its solution back.
#pragma once

#include <cstdint>

namespace batchlin::cuda {

// Two to the power of the type's digits and 12 more. A larger scale could make a solution overflow.
template <class T>
constexpr T kFaintScale = sizeof(T) == 4 ? 0x1p36 : 0x1p65;

// The size of the largest of some numbers, as far as their top 32 bits tell.
template <class T>
struct Magnitude {
  int bits = 0;

  __device__ void add(float x) { bits = max(bits, __float_as_int(x) & INT32_MAX); }
  __device__ void add(double x) { bits = max(bits, __double2hiint(x) & INT32_MAX); }

  // Within 2^12 of the least normal number, or below. Zeros lose nothing by being scaled.
  __device__ bool isFaint() const { return bits < 13 << (sizeof(T) == 4 ? 23 : 20); }
};

// What a number and its divisor are both multiplied by, so that the divisor has a reciprocal.
template <class T>
__device__ __forceinline__ T scaleForDivisor(T divisor) {
  Magnitude<T> size;
  size.add(divisor);
  return size.isFaint() ? kFaintScale<T> : 1;
}

}  // namespace batchlin::cuda
