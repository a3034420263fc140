// Factors a float64 square of 8 x 8 in one warp, and solves against it.
//
// Columns are divided by their pivots' roots only at the end, which keeps the roots out of the
// chain. A solve is a product with the factor's inverse where that is small enough to cost no
// accuracy, and otherwise true substitution.
#pragma once

#include "cuda/cholesky/numerics.cuh"
#include "cuda/cholesky/wide_square.cuh"

namespace batchlin::cuda {

// What a solve needs of a factored square, in shared memory.
class WideLeaf {
 public:
  // Factors `square`, whose upper part may hold anything. Gives the number of rows before the first
  // that fails.
  __device__ int factor(Pair<double>& square) {
    const int g = mmaRow(), t = quadLane();
    const double diagonal = from(g % 2 ? square.y : square.x, g, g);
    // The identity is solved along, in the tile's lower half.
    MmaTile<double> both = stacked(square, {g == 2 * t ? 1.0 : 0, g == 2 * t + 1 ? 1.0 : 0});
    Pair<double> pivots{};  // Of the lane's columns.
    int good = 0;           // A failure makes all later pivots NaN.
#pragma unroll
    for (int k = 0; k < kSquareOrder; k += 2) {
      const Pair<double> two = eliminate(both, k);
      good += isNormalAndPositive(two.x) + isNormalAndPositive(two.y);
      if (t == k / 2) pivots = two;
    }
    const Root<double> x = rootOf(pivots.x), y = rootOf(pivots.y);
    const auto finished = [&](double entry, const Root<double>& root, int column) {
      return g > column ? entry * root.inverse : g == column ? root.value : 0;
    };
    square = {finished(both.v[0], x, 2 * t), finished(both.v[1], y, 2 * t + 1)};

    const Pair<double> solved = lowerOf(both);
    const double weight = diagonal * (1 / (kMostInverse * kMostInverse));
    double* const transposed = &inverse_[0].x + 2 * t * kSquareOrder + g;
    __syncwarp();
    if (__all_sync(kAllLanes, (solved.x * weight * solved.x <= pivots.x) &
                                  (solved.y * weight * solved.y <= pivots.y))) {
      transposed[0] = solved.x * x.inverse;
      transposed[kSquareOrder] = solved.y * y.inverse;
    } else {
      if (g == 0) steps_.inverseRoots[t] = {x.inverse, y.inverse};
      transposed[kSquareOrder] = g > 2 * t ? square.x * x.inverse : 0;
      if (t < 3) transposed[2 * kSquareOrder] = g > 2 * t + 1 ? square.y * y.inverse : 0;
    }
    __syncwarp();
    return good;
  }

  // X, where X transpose(L) = C.
  __device__ MmaTile<double> solve(const MmaTile<double>& c) const {
    const Pair<double> own = inverse_[laneId()];
    // The inverse has a zero there, and the other form a root.
    if (__any_sync(kAllLanes, laneId() == 0 && __double2hiint(own.y) > 0)) return substitute(c);
    return plusProduct({}, c, own);
  }

 private:
  // For any entry, once the square has a unit diagonal. Roundings grow by about as much.
  static constexpr double kMostInverse = 4;

  __device__ static double from(double x, int row, int column) {
    return __shfl_sync(kAllLanes, x, 4 * row + column / 2);
  }

  // As isPivot, but off the FP64 pipe.
  __device__ static bool isNormalAndPositive(double x) {
    return static_cast<uint32_t>(__double2hiint(x)) - 0x00100000 < 0x7fe00000;
  }

  // Gives -x / pivot. An estimate of 1 / pivot itself would be flushed to zero near overflow.
  class MinusRatio {
   public:
    __device__ explicit MinusRatio(double pivot) {
      const double root = roughInverseRoot(pivot);
      estimate_ = root * root;
      const double miss = fma(-pivot, estimate_, 1.0);
      correction_ = fma(miss, miss, miss);
    }

    __device__ double operator()(double x) const {
      const double rough = -x * estimate_;
      return fma(rough, correction_, rough);
    }

   private:
    double estimate_, correction_;
  };

  // Of columns k and k + 1, whose pivots it gives. A product subtracts each, with terms only from
  // the lanes that hold it. Every lane works out the second pivot, so as not to wait for that.
  __device__ static Pair<double> eliminate(MmaTile<double>& both, int k) {
    const auto subtract = [&](int column, const MinusRatio& minusRatio) {
      const double own = quadLane() == k / 2 && mmaRow() > column ? both.v[column % 2] : 0;
      addFourTerms(both.v, own, both.v[2 + column % 2], minusRatio(own));
    };
    const double first = from(both.v[0], k, k), below = from(both.v[0], k + 1, k);
    const double next = from(both.v[1], k + 1, k + 1);
    const MinusRatio ofFirst(first);
    const double second = fma(below, ofFirst(below), next);
    subtract(k, ofFirst);
    if (k + 2 < kSquareOrder) subtract(k + 1, MinusRatio(second));
    return {first, second};
  }

  // The four lanes of a row take turns.
  __device__ MmaTile<double> substitute(MmaTile<double> c) const {
    const int t = quadLane();
    const double link = steps_.ratios[2 * t][t].y;
#pragma unroll
    for (int turn = 0; turn < 3; ++turn) {
      const Pair<double> even = steps_.ratios[2 * turn][t], odd = steps_.ratios[2 * turn + 1][t];
#pragma unroll
      for (int i = 0; i < 4; i += 2) {
        const double x = __shfl_sync(kAllLanes, c.v[i], turn, 4);
        const double y = __shfl_sync(kAllLanes, fma(-c.v[i], link, c.v[i + 1]), turn, 4);
        c.v[i] = fma(-y, odd.x, fma(-x, even.x, c.v[i]));
        c.v[i + 1] = fma(-y, odd.y, fma(-x, even.y, c.v[i + 1]));
      }
    }
    const double last = steps_.ratios[kSquareOrder - 2][t].y;
    const Pair<double> scale = steps_.inverseRoots[t];
    return {c.v[0] * scale.x, fma(-c.v[0], last, c.v[1]) * scale.y, c.v[2] * scale.x,
            fma(-c.v[2], last, c.v[3]) * scale.y};
  }

  // Index t has the factor's rows 2t and 2t + 1.
  struct Steps {
    Pair<double> inverseRoots[4];
    Pair<double> ratios[kSquareOrder - 1][4];  // Of a column to its pivot; zero to the diagonal.
  };

  union {
    Square inverse_;
    Steps steps_;
  };
};

}  // namespace batchlin::cuda
