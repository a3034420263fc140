// What the fused routes make of a factor that lies in shared memory, a line to each row.
#pragma once

#include "cuda/lu/eliminate.cuh"
#include "native/core/determinant.h"

namespace batchlin::cuda {

// One matrix, as each of its `Lanes` lanes sees it. Unless `Moved`, rows are where they started.
template <class T, int Lanes, bool Moved = false>
struct Factored {
  T* lines;
  const int* order;  // The permutation.
  int pitch, n, lane;

  __device__ T* row(int i) const { return lines + (Moved ? i : order[i]) * pitch; }

  // One right-hand side, of which `side` gives a row. A lane finds `Each` unknowns, Lanes apart,
  // and calls take(row, unknown) once all lanes have read theirs.
  template <int Each, class Side, class Take>
  __device__ void solveAcrossLanes(Side side, Take take) const {
    const T* own[Each];
    T x[Each];
#pragma unroll
    for (int r = 0; r < Each; ++r) {
      const int i = min(r * Lanes + lane, n - 1);
      own[r] = row(i);
      x[r] = side(order[i]);
    }
    __syncwarp();
#pragma unroll
    for (int r = 0; r < Each; ++r) {
#pragma unroll 4
      for (int j = 0; j < min(n - 1 - r * Lanes, Lanes); ++j) {
        const T known = __shfl_sync(kAllLanes, x[r], j, Lanes);
#pragma unroll
        for (int s = r; s < Each; ++s) {
          const T l = own[s][r * Lanes + j];
          if (s > r || lane > j) x[s] = fma(-l, known, x[s]);
        }
      }
    }
#pragma unroll
    for (int r = Each - 1; r >= 0; --r) {
      const PivotDivider<T> divide(own[r][min(r * Lanes + lane, n - 1)]);
#pragma unroll 4
      for (int j = min(n - r * Lanes, Lanes) - 1; j >= 0; --j) {
        const T known = __shfl_sync(kAllLanes, divide(x[r]), j, Lanes);
#pragma unroll
        for (int s = 0; s <= r; ++s) {
          const T u = own[s][r * Lanes + j];
          if (s < r || lane < j) x[s] = fma(-u, known, x[s]);
        }
      }
      if (r * Lanes + lane < n) take(r * Lanes + lane, divide(x[r]));
    }
  }

  // A lane's own right-hand side, for n up to Lanes. The unknowns go `step` apart.
  template <class Side>
  __device__ void solveInLane(Side side, T* to, int64_t step) const {
    T x[Lanes];
#pragma unroll
    for (int i = 0; i < Lanes; ++i) x[i] = i < n ? side(order[i]) : 0;
#pragma unroll
    for (int i = 1; i < Lanes; ++i) {
      if (i >= n) break;
      T* const l = row(i);
      Quad<T> quad;
#pragma unroll
      for (int j = 0; j < i; ++j) {
        if (j % 4 == 0) quad = quadAt(l, j);
        x[i] = fma(-quad.v[j % 4], x[j], x[i]);
      }
    }
#pragma unroll
    for (int i = Lanes - 1; i >= 0; --i) {
      if (i >= n) continue;
      T* const u = row(i);
      Quad<T> quad;
#pragma unroll
      for (int j = Lanes - 1; j >= i; --j) {
        if (j % 4 == 3) quad = j - 3 <= i || j - 3 < n ? quadAt(u, j - 3) : Quad<T>{};
        x[i] = j > i ? fma(-quad.v[j % 4], x[j], x[i]) : PivotDivider<T>(quad.v[j % 4])(x[i]);
      }
      to[i * step] = x[i];
    }
  }

  __device__ Determinant productOfPivots() const {
    Determinant product;
    for (int i = lane; i < n; i += Lanes) product.multiply(row(i)[i]);
#pragma unroll 1
    for (int step = 1; step < Lanes; step *= 2) {
      product = product * Determinant{__shfl_xor_sync(kAllLanes, product.fraction, step),
                                      __shfl_xor_sync(kAllLanes, product.exponent, step)};
    }
    return product;
  }
};

template <class T>
__device__ __forceinline__ bool hasSolidEntry(const T* line, int n) {
  for (int c = 0; c < n; ++c) {
    if (!(fabs(line[c]) < kFaintMatrix<T>)) return true;
  }
  return false;
}

}  // namespace batchlin::cuda
