// Factors a diagonal tile that lies in the registers of a thread block, by columns of 8.
#pragma once

#include "cuda/cholesky/numerics.cuh"
#include "cuda/triangular/triangle.cuh"

namespace batchlin::cuda {

// Every lane factors the whole square, so that no shuffle lies between two pivots. Returns the
// first row that fails, or 8.
template <class T>
__device__ __forceinline__ int factorSquare(T* square, T* reciprocals) {
  constexpr int kOrder = kMmaColumns;
  T a[kOrder][kOrder];
#pragma unroll
  for (int at = 0; at < kOrder * kOrder; ++at) {
    if (at % kOrder <= at / kOrder) a[at / kOrder][at % kOrder] = square[at];
  }
  __syncwarp();
  int failed = kOrder;
#pragma unroll
  for (int k = 0; k < kOrder; ++k) {
    if (failed == kOrder && !isPivot(a[k][k])) failed = k;
    const Root<T> root = rootOf(a[k][k]);
    if (laneId() == 0) reciprocals[k] = root.inverse;
#pragma unroll
    for (int i = 0; i < kOrder; ++i) {
      if (i >= k) a[i][k] = i == k ? root.value : a[i][k] * root.inverse;
      if (laneId() == 0) square[i * kOrder + k] = i < k ? 0 : a[i][k];
#pragma unroll
      for (int j = k + 1; j <= i; ++j) a[i][j] = fma(-a[i][k], a[j][k], a[i][j]);
    }
  }
  return failed;
}

// Writes the whole tile, zeros included. fail(row) is told of a pivot that fails. What the strips
// hold above the diagonal only ever flows into more of the same.
template <class Shape, class T, class Fail>
__device__ __forceinline__ void factorDiagonalTile(typename Shape::Strip& sums, int strip,
                                                   Triangle<Shape>& triangle, const Window<T>& to,
                                                   Fail fail) {
  const int end = ceilDiv(to.columns, kMmaColumns), top = 2 * strip;
  const StripPlace<T> place(to, strip);
#pragma unroll 1
  for (int index = 0; index < end; ++index) {
    MmaTile<T> x = sums[0];
    if (index / 2 == strip) {
      triangle.pair(index, index) =
          index == top ? Pair<T>{x.v[0], x.v[1]} : Pair<T>{x.v[2], x.v[3]};
      __syncwarp();
      const int first = index * kMmaColumns;
      const int row = factorSquare(triangle.square(index, index), triangle.reciprocals + first);
      if (row < kMmaColumns && first + row < to.rows) fail(first + row);
    }
    __syncthreads();
    if (index <= top) triangle.substitute(x, index);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      Pair<T> own{x.v[2 * half], x.v[2 * half + 1]};
      if (top + half > index) triangle.pair(top + half, index) = own;
      if (top + half == index) own = triangle.pair(index, index);
      if (top + half < index) own = {};
      x.v[2 * half] = own.x, x.v[2 * half + 1] = own.y;
    }
    __syncthreads();
    triangle.eliminate(sums, x, index, min(end, top + 2));
    place.store(index, x);
  }
}

}  // namespace batchlin::cuda
