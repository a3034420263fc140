// Factors a float64 square of 8 x 8 in one warp, and solves against it by true substitution.
//
// A square lies as half an MMA tile: lane 4g + t has columns 2t and 2t + 1 of row g. Columns are
// divided by their pivots' roots only at the end, which keeps the roots out of the chain.
#pragma once

#include "cuda/cholesky/numerics.cuh"
#include "cuda/product/mma_tile.cuh"

namespace batchlin::cuda {

constexpr int kSquareOrder = 8;
using Square = Pair<double>[kWarpSize];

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

// What a solve needs of a factored square. Index t has its rows 2t and 2t + 1.
struct WideLeaf {
  Pair<double> ratios[kSquareOrder - 1][4];  // Of column k to its pivot; zero down to the diagonal.
  Pair<double> inverseRoots[4];

  // Factors `square`, whose upper part may hold anything, and with `Carries` solves `below` too.
  // Gives the number of rows before the first that fails.
  template <bool Carries>
  __device__ int factor(Pair<double>& square, Pair<double>& below) {
    const int g = mmaRow(), t = quadLane();
    const auto from = [](double x, int row, int column) {
      return __shfl_sync(kAllLanes, x, 4 * row + column / 2);
    };
    int good = 0;  // A failure makes all later pivots NaN.
#pragma unroll
    for (int k = 0; k < kSquareOrder - 1; ++k) {
      const double column = k % 2 ? square.y : square.x, pivot = from(column, k, k);
      // An estimate of 1 / pivot itself would be flushed to zero near overflow.
      const double root = roughInverseRoot(pivot), estimate = root * root;
      const double first = from(column, 2 * t, k), second = from(column, 2 * t + 1, k);
      const double own = from(column, max(g, k), k);
      const double miss = fma(-pivot, estimate, 1.0), correction = fma(miss, miss, miss);
      const auto ratioOf = [&](double x, int row) {
        const double rough = (row > k ? x : 0) * estimate;
        return fma(rough, correction, rough);
      };
      const Pair<double> ratio{ratioOf(first, 2 * t), ratioOf(second, 2 * t + 1)};
      square = {fma(-own, ratio.x, square.x), fma(-own, ratio.y, square.y)};
      if constexpr (Carries) {
        const double carried = from(k % 2 ? below.y : below.x, g, k);
        below = {fma(-carried, ratio.x, below.x), fma(-carried, ratio.y, below.y)};
      }
      if (g == 0) ratios[k][t] = ratio;
      good += isNormalAndPositive(pivot);
    }
    const double last = from(square.y, 2 * t + 1, 2 * t);
    const Root<double> x = rootOf(from(square.x, 2 * t, 2 * t)), y = rootOf(last);
    if (g == 0) inverseRoots[t] = {x.inverse, y.inverse};
    if constexpr (Carries) below = {below.x * x.inverse, below.y * y.inverse};
    const auto finished = [&](double entry, const Root<double>& root, int column) {
      return g > column ? entry * root.inverse : g == column ? root.value : 0;
    };
    square = {finished(square.x, x, 2 * t), finished(square.y, y, 2 * t + 1)};
    return good + __all_sync(kAllLanes, isNormalAndPositive(last));
  }

  // X, where X transpose(L) = C. The four lanes of a row take turns.
  __device__ MmaTile<double> solve(MmaTile<double> c) const {
    const int t = quadLane();
    const double link = ratios[2 * t][t].y;
#pragma unroll
    for (int turn = 0; turn < 3; ++turn) {
      const Pair<double> even = ratios[2 * turn][t], odd = ratios[2 * turn + 1][t];
#pragma unroll
      for (int i = 0; i < 4; i += 2) {
        const double x = __shfl_sync(kAllLanes, c.v[i], turn, 4);
        const double y = __shfl_sync(kAllLanes, fma(-c.v[i], link, c.v[i + 1]), turn, 4);
        c.v[i] = fma(-y, odd.x, fma(-x, even.x, c.v[i]));
        c.v[i + 1] = fma(-y, odd.y, fma(-x, even.y, c.v[i + 1]));
      }
    }
    const double last = ratios[kSquareOrder - 2][t].y;
    const Pair<double> scale = inverseRoots[t];
    return {c.v[0] * scale.x, fma(-c.v[0], last, c.v[1]) * scale.y, c.v[2] * scale.x,
            fma(-c.v[2], last, c.v[3]) * scale.y};
  }

 private:
  // As isPivot, but off the FP64 pipe.
  __device__ static bool isNormalAndPositive(double x) {
    return static_cast<uint32_t>(__double2hiint(x)) - 0x00100000 < 0x7fe00000;
  }
};

}  // namespace batchlin::cuda
