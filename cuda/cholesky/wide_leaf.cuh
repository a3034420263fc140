// Factors a float64 square of 8 x 8 in one warp, and solves against it.
//
// Every lane factors the square for itself and takes a row of its own along, so that nothing but
// arithmetic lies between two pivots. Eight of those rows are the identity's, and give the inverse.
// A solve is a product with that where it is small, and otherwise true substitution.
#pragma once

#include "cuda/cholesky/numerics.cuh"
#include "cuda/cholesky/wide_square.cuh"
#include "cuda/common/scalar.cuh"
#include "cuda/triangular/substitute.cuh"

namespace batchlin::cuda {

// A square on the diagonal, in shared memory. What lies above its diagonal is anything.
struct WideLeaf {
  Square square;
  Square inverse;  // Starts as the identity. One that is too large ends with a NaN.

  // `row` is the lane's: row `line` of the square, of `inverse`, or of another that is to be
  // solved. It is written back if `keeps`. For a row of the square, gives its pivot.
  __device__ double factor(double* row, bool ofInverse, bool keeps, int line) {
    double a[kSquareOrder][kSquareOrder], own[kSquareOrder];
#pragma unroll
    for (int k = 0; k < kSquareOrder; k += 2) {
#pragma unroll
      for (int i = k; i < kSquareOrder; ++i) loadPair(a[i] + k, rowOf(square, i) + k);
      loadPair(own + k, row + k);
    }
    const int step = ofInverse ? kSquareOrder : 1;
    const uint32_t limit =
        __double2hiint(roughInverseRoot(rowOf(square, line)[line])) + kInverseSlack;
    double* const to = ofInverse ? rowOf(inverse, 0) + line : row;
    __syncwarp();

    double pivot = 0;
    uint32_t largest = 0;
#pragma unroll
    for (int k = 0; k < kSquareOrder; ++k) {
      const double scale = rootOf(a[k][k]).inverse;
#pragma unroll
      for (int i = k + 1; i < kSquareOrder; ++i) {
        a[i][k] *= scale;
#pragma unroll
        for (int j = k + 1; j <= i; ++j) a[i][j] = fma(-a[i][k], a[j][k], a[i][j]);
      }
      if (line == k) pivot = own[k];
      own[k] *= scale;
#pragma unroll
      for (int j = k + 1; j < kSquareOrder; ++j) own[j] = fma(-own[k], a[j][k], own[j]);
      largest = max(largest, __double2hiint(own[k]) & 0x7fffffffu);
      if (k + 1 == kSquareOrder && ofInverse && largest > limit) own[k] = quietNaN();
      if (keeps) to[k * step] = own[k];
    }
    __syncwarp();
    return pivot;
  }

  // X, where X transpose(L) = C.
  __device__ MmaTile<double> solve(MmaTile<double> c, int lane = laneId()) const {
    const Pair<double> own = inverse[lane];
    if (!__any_sync(kAllLanes, isNaN(own.x) | isNaN(own.y))) return plusProduct({}, c, own);
    const int t = quadLane();
    const auto rows = [&](int row, int pair) { return square[4 * (2 * t + row) + pair]; };
    substitute(c, rows, {reciprocal(rows(0, t).x), reciprocal(rows(1, t).y)});
    return c;
  }

 private:
  // In a double's upper word: with the square scaled to a unit diagonal, no entry of the inverse
  // may pass 4. Roundings grow by about as much.
  static constexpr uint32_t kInverseSlack = 2 << 20;

  __device__ static void loadPair(double* to, const double* from) {
    const Pair<double> pair = *reinterpret_cast<const Pair<double>*>(from);
    to[0] = pair.x, to[1] = pair.y;
  }

  // Off the FP64 pipe, which waits for all queued products.
  __device__ static bool isNaN(double x) { return (__double2hiint(x) & INT32_MAX) > 0x7ff00000; }
};

// What a solve needs of a diagonal block of 16 x 16.
struct WideBlock {
  WideLeaf upper;
  Square between;
  WideLeaf lower;
};

}  // namespace batchlin::cuda
