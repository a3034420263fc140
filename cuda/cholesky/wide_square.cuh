// A float64 square of 8 x 8 as half an MMA tile: lane 4g + t has columns 2t and 2t + 1 of row g.
// So the result of one product is either operand of the next.
#pragma once

#include "cuda/product/mma_tile.cuh"

namespace batchlin::cuda {

constexpr int kSquareOrder = 8;
using Square = Pair<double>[kWarpSize];

__device__ __forceinline__ double* rowOf(Square& square, int row) {
  return &square[0].x + row * kSquareOrder;
}

__device__ __forceinline__ MmaTile<double> stacked(Pair<double> upper, Pair<double> lower) {
  return {upper.x, upper.y, lower.x, lower.y};
}
__device__ __forceinline__ Pair<double> upperOf(const MmaTile<double>& x) {
  return {x.v[0], x.v[1]};
}
__device__ __forceinline__ Pair<double> lowerOf(const MmaTile<double>& x) {
  return {x.v[2], x.v[3]};
}

__device__ __forceinline__ MmaTile<double> operator-(MmaTile<double> x, const MmaTile<double>& y) {
#pragma unroll
  for (int i = 0; i < 4; ++i) x.v[i] -= y.v[i];
  return x;
}

// sum + left * transpose(right)
__device__ __forceinline__ MmaTile<double> plusProduct(MmaTile<double> sum,
                                                       const MmaTile<double>& left,
                                                       Pair<double> right) {
  addEightTerms(sum.v, {left.v[0], left.v[2], left.v[1], left.v[3]}, right.x, right.y);
  return sum;
}

// For the left operand of several products, which want its registers in another order. ptxas would
// move them anew for each, but cannot see through a mask that is zero only at run time.
__device__ __forceinline__ MmaTile<double> rearranged(MmaTile<double> x) {
  const int zero = blockIdx.y;
#pragma unroll
  for (double& v : x.v) v = __hiloint2double(__double2hiint(v) ^ zero, __double2loint(v) ^ zero);
  return x;
}

}  // namespace batchlin::cuda
