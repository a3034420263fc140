// Factors a float64 triangle that lies in shared memory, by columns of eight.
//
// Each band of 32 rows has two warps. One has a thread to each row: every thread factors the
// diagonal square for itself and takes its row along, so that nothing but arithmetic lies between
// two pivots. Meanwhile the other sums the next column's products, from zero, on tensor cores.
#pragma once

#include "cuda/cholesky/numerics.cuh"
#include "cuda/common/geometry.h"
#include "cuda/product/mma_tile.cuh"
#include "cuda/triangular/held.cuh"

namespace batchlin::cuda {

constexpr int kSquareOrder = 8, kBandRows = kWarpSize;

// Squares of 8 x 8, row by row. The pairs of a square's row are permuted, so that both a warp's
// fragments and a thread's rows are read free of bank conflicts.
class Squares {
 public:
  __host__ __device__ static constexpr int elementsFor(int order) {
    return triangular(ceilDiv(order, kSquareOrder)) * kSquareOrder * kSquareOrder;
  }

  static constexpr int kPairs = kWarpSize;  // Of a square.

  __device__ explicit Squares(double* memory)
      : pairs_(heldInRegister(reinterpret_cast<Pair<double>*>(memory))) {}

  // Pair `index` of a row's four in the square of column `square`.
  __device__ Pair<double>& pair(unsigned row, int square, int index) const {
    return pairs_[(triangular(row / 8) + square) * kPairs + row % 8 * 4 + (index ^ (row / 2 % 4))];
  }
  // The lane's pair of a fragment, in the first square of a row of squares.
  __device__ Pair<double>* fragmentsOf(unsigned line) const {
    // The compiler would otherwise work it out anew at each use.
    unsigned place = triangular(line) * kPairs + (laneId() ^ laneId() / 8);
    asm volatile("" : "+r"(place));
    return pairs_ + place;
  }
  __device__ double& at(unsigned row, unsigned column) const {
    return (&pair(row, column / 8, column / 2 % 4).x)[column % 2];
  }

 private:
  Pair<double>* pairs_;
};

struct SquareRow {
  double x[kSquareOrder];

  // Only the first `columns`.
  __device__ void load(const Squares& squares, int row, int square, int columns = kSquareOrder) {
#pragma unroll
    for (int i = 0; i < kSquareOrder; i += 2) {
      if (i >= columns) break;
      const Pair<double> pair = squares.pair(row, square, i / 2);
      x[i] = pair.x, x[i + 1] = pair.y;
    }
  }
  __device__ void store(const Squares& squares, int row, int square) const {
#pragma unroll
    for (int i = 0; i < kSquareOrder; i += 2) squares.pair(row, square, i / 2) = {x[i], x[i + 1]};
  }
};

// The matrix is the identity from its order on, up to `count` whole squares. What lies above the
// diagonal is never used, and holds anything afterward.
class SquareFactorisation {
 public:
  // The first 2 * `bands` warps of the block take part.
  __device__ SquareFactorisation(Squares squares, int count, int bands)
      : squares_(squares), count_(count), bands_(bands) {}

  // For the first `bands` warps. Calls finished(square, row, its eight elements, whether they are
  // of the factor) after each column of squares. The threads of the last band that has rows are
  // told the first row that failed, or -1.
  template <class Finished>
  __device__ int factorRows(int band, Finished finished) const {
    const int row = band * kBandRows + laneId(), rows = count_ * kSquareOrder;
    int failed = -1;
#pragma unroll 1
    for (int square = 0; square < count_; ++square) {
      const int top = square * kSquareOrder;
      const bool exists = row >= top && row < rows;
      SquareRow own{};
      if (band >= top / kBandRows && band * kBandRows < rows) {
        own.load(squares_, exists ? row : top, square);
        const int first = eliminate(own, square, row - top);
        if (failed < 0 && first < kSquareOrder) failed = top + first;
      }
      // The diagonal square is still being read.
      if (exists && row >= top + kSquareOrder) own.store(squares_, row, square);
      meet();
      if (exists && row < top + kSquareOrder) own.store(squares_, row, square);
      finished(square, row, own, exists);
      meet();
    }
    return failed;
  }

  // For the others. The last band goes to the first of them, whose scheduler is the first to have
  // no rows left.
  __device__ void updateColumns(int warp) const {
    const int top = (2 * bands_ - 1 - warp) * kBandRows, rows = count_ * kSquareOrder;
#pragma unroll 1
    for (int next = 1; next <= count_; ++next) {
      const int first = next * kSquareOrder;
      const bool works = next < count_ && top + kBandRows > first && top < rows;
      // Two chains of sums, by turns, which halves their length.
      MmaTile<double> sums[2][2] = {};
      const Pair<double>* const right = squares_.fragmentsOf(next);
      Pair<double>* lines[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        lines[i] = squares_.fragmentsOf(min(max(top / kSquareOrder + i, next), count_ - 1));
      }
      const auto add = [&](MmaTile<double>(&to)[2], int square) {
        const int at = square * Squares::kPairs;
        const Pair<double> b = right[at];
#pragma unroll
        for (int r = 0; r < 2; ++r) {
          const Pair<double> upper = lines[2 * r][at], lower = lines[2 * r + 1][at];
          addEightTerms(to[r].v, {upper.x, lower.x, upper.y, lower.y}, b.x, b.y);
        }
      };
      Pair<double> rest[4];
      if (works) {
        if (next % 2 == 0) add(sums[1], 0);
#pragma unroll 1
        for (int square = 1 - next % 2; square < next - 1; square += 2) {
          add(sums[0], square);
          add(sums[1], square + 1);
        }
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          rest[i] = lines[i][next * Squares::kPairs];
          rest[i].x -= sums[1][i / 2].v[i % 2 * 2], rest[i].y -= sums[1][i / 2].v[i % 2 * 2 + 1];
        }
      }
      meet();
      if (works) {
        add(sums[0], next - 1);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const double* const sum = sums[0][i / 2].v + i % 2 * 2;
          if (top + 8 * i < first || top + 8 * i >= rows) continue;
          lines[i][next * Squares::kPairs] = {rest[i].x - sum[0], rest[i].y - sum[1]};
        }
      }
      meet();
    }
  }

  __device__ void meet() const { NamedBarrier<1>::wait(2 * bands_); }

 private:
  // `place` is the row's, counted from the diagonal square's first. Returns the first of the
  // square's rows that fails, or 8.
  __device__ int eliminate(SquareRow& own, int square, int place) const {
    SquareRow a[kSquareOrder];
#pragma unroll
    for (int i = 0; i < kSquareOrder; ++i) {
      a[i].load(squares_, square * kSquareOrder + i, square, i + 1);
    }
    int failed = kSquareOrder;
#pragma unroll
    for (int k = 0; k < kSquareOrder; ++k) {
      if (failed == kSquareOrder && !isPivot(a[k].x[k])) failed = k;
      const Root<double> root = rootOf(a[k].x[k]);
#pragma unroll
      for (int i = k + 1; i < kSquareOrder; ++i) {
        a[i].x[k] *= root.inverse;
#pragma unroll
        for (int j = k + 1; j <= i; ++j) a[i].x[j] = fma(-a[i].x[k], a[j].x[k], a[i].x[j]);
      }
      own.x[k] = place == k ? root.value : own.x[k] * root.inverse;
#pragma unroll
      for (int j = k + 1; j < kSquareOrder; ++j) own.x[j] = fma(-own.x[k], a[j].x[k], own.x[j]);
    }
    return failed;
  }

  Squares squares_;
  int count_, bands_;
};

}  // namespace batchlin::cuda
