// Keeps long float64 sums small. From time to time the top 32 bits of each total move aside, and
// its sum goes on from the rest, where a rounding costs a millionth as much.
#pragma once

#include "cuda/product/mma_tile.cuh"

namespace batchlin::cuda {

// Inf and NaN stay in the sum. So does what is nearly as large, as a float's test is cheaper.
__device__ __forceinline__ int topOf(double x) {
  return isfinite(__int_as_float(__double2hiint(x))) ? __double2hiint(x) : 0;
}

__device__ __forceinline__ double fromTop(int top) { return __hiloint2double(top, 0); }

// This rounds the total once.
__device__ __forceinline__ void moveToTop(double& sum, int& top) {
  const double total = sum + fromTop(top);
  top = topOf(total);
  sum = total - fromTop(top);
}

}  // namespace batchlin::cuda
