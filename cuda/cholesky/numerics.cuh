// The scaling and the pivot arithmetic that all Cholesky kernels share.
//
// Tensor-core routes scale rows and columns by powers of two, which is exact, so that the diagonal
// lies in (2^26, 2^28]. Every entry of the factor is then within 2^14 and fits FP16, whatever the
// input's units.
#pragma once

#include <cfloat>

#include "cuda/common/ptx.cuh"

namespace batchlin::cuda {

constexpr int kFactorExponent = 14;

__device__ __forceinline__ bool isPivot(float d, float floor = 0) {
  return d > floor && d <= FLT_MAX;
}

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

struct Root {
  float value, inverse;
};

// One Newton step on each, from an estimate of the inverse, brings both to rounding level.
__device__ __forceinline__ Root refineRoot(float d, float estimate) {
  const float rough = d * estimate;
  const float value = fmaf(fmaf(-rough, rough, d), 0.5f * estimate, rough);
  return {value, fmaf(fmaf(-value, estimate, 1.0f), estimate, estimate)};
}

}  // namespace batchlin::cuda
