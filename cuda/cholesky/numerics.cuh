// The scaling and the pivot arithmetic that all Cholesky kernels share.
//
// The FP16 tensor-core routes scale rows and columns by powers of two, which is exact, so that the
// diagonal lies in (2^26, 2^28]. Every entry of the factor is then within 2^14 and fits FP16,
// whatever the input's units.
#pragma once

#include <cfloat>

#include "cuda/common/ptx.cuh"

namespace batchlin::cuda {

constexpr int kFactorExponent = 14;

__device__ __forceinline__ bool isPivot(float d, float floor = 0) {
  return d > floor && d <= FLT_MAX;
}

// After scaling, a subnormal pivot is far below its row's rounding error.
__device__ __forceinline__ bool isPivot(double d) { return d >= DBL_MIN && d <= DBL_MAX; }

// The power of two for the row with this diagonal. A row that is bound to fail takes any.
__device__ __forceinline__ float rowScale(float diagonal) {
  if (!isPivot(diagonal)) return 1;
  const bool subnormal = diagonal < FLT_MIN;
  const int bits = __float_as_int(subnormal ? diagonal * 0x1p24f : diagonal);
  const int log2Ceiling = ((bits - 1) >> 23) - 126 - (subnormal ? 24 : 0);
  return __int_as_float((127 + kFactorExponent - ((log2Ceiling + 1) >> 1)) << 23);
}

__device__ __forceinline__ float2 inverseScales(float2 scales) {
  return {__int_as_float((254 << 23) - __float_as_int(scales.x)),
          __int_as_float((254 << 23) - __float_as_int(scales.y))};
}

// Sums lose their low bits near underflow, so kernels that do not scale every row scale the rare
// one with a tiny diagonal, and its column, while the matrix is factored. That is exact, and
// changes nothing for other rows.
template <class T>
struct Limits {
  static constexpr T kTiny = sizeof(T) == 4 ? 0x1p-100 : 0x1p-800;
  static constexpr T kTinyScale = sizeof(T) == 4 ? 0x1p32 : 0x1p256;
};

template <class T>
__device__ __forceinline__ bool isTiny(T diagonal) {
  return diagonal > 0 && diagonal < Limits<T>::kTiny;
}

template <class T>
struct Root {
  T value, inverse;
};

// One Newton step on each, from an estimate of the inverse, brings both to rounding level.
__device__ __forceinline__ Root<float> refineRoot(float d, float estimate) {
  const float rough = d * estimate;
  const float value = fma(fma(-rough, rough, d), 0.5f * estimate, rough);
  return {value, fma(fma(-value, estimate, 1.f), estimate, estimate)};
}

__device__ __forceinline__ Root<float> rootOf(float d) { return refineRoot(d, rsqrtf(d)); }

// The next pivot waits for the inverse, which so takes one cubic step. The estimate has 21 bits,
// and an exact square.
__device__ __forceinline__ Root<double> rootOf(double d) {
  const double estimate = roughInverseRoot(d), miss = fma(-d, estimate * estimate, 1.0);
  const double inverse = fma(estimate * miss, fma(0.375, miss, 0.5), estimate), rough = d * inverse;
  return {fma(fma(-rough, rough, d), 0.5 * estimate, rough), inverse};
}

}  // namespace batchlin::cuda
