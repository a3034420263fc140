// Horner's rule, for the elementary functions that kernels cut to their own needs.
#pragma once

namespace batchlin::cuda {

// The coefficients start with the constant one.
template <class T, class... Rest>
__device__ __forceinline__ T polynomial([[maybe_unused]] T x, T lowest, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return lowest;
  } else {
    return fma(polynomial(x, rest...), x, lowest);
  }
}

}  // namespace batchlin::cuda
