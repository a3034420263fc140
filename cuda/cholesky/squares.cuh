// Factors a float64 triangle that lies in shared memory, by columns of eight.
//
// There are two warps for each band of 32 rows. One has a thread to each row: every thread factors
// the diagonal square for itself and takes its row along, so that nothing but arithmetic lies
// between two pivots. Meanwhile the other sums the next column's products, from zero, on tensor
// cores.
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

  // For the others, which share the MMA tiles by turns. The last tile goes to the first of them,
  // whose scheduler is the first to have no rows left.
  __device__ void updateColumns(int warp) const {
    const int own = 2 * bands_ - 1 - warp;
#pragma unroll 1
    for (int next = 1; next <= count_; ++next) {
      ColumnTile tiles[] = {{*this, own, next}, {*this, own + bands_, next}};
#pragma unroll
      for (ColumnTile& tile : tiles) tile.subtractEarlier();
      meet();
#pragma unroll
      for (ColumnTile& tile : tiles) tile.subtractLast();
      meet();
    }
  }

  __device__ void meet() const { NamedBarrier<1>::wait(2 * bands_); }

 private:
  // Sixteen rows of column `next`, less the products of the columns before it.
  class ColumnTile {
   public:
    __device__ ColumnTile(const SquareFactorisation& all, int tile, int next)
        : next_(next),
          exists_{2 * tile >= next && 2 * tile < all.count_,
                  2 * tile + 1 >= next && 2 * tile + 1 < all.count_},
          right_(all.squares_.fragmentsOf(next)),
          lines_{all.squares_.fragmentsOf(2 * tile + !exists_[0]),
                 all.squares_.fragmentsOf(2 * tile + exists_[1])} {}

    // All but the column just before, which is not yet finished.
    __device__ void subtractEarlier() {
      if (!exists_[0] && !exists_[1]) return;
      // Chains of sums by turns overlap, and are shorter.
      MmaTile<double> sums[kChains] = {};
#pragma unroll 1
      for (int first = 0; first < next_ - 1; first += kChains) {
#pragma unroll
        for (int i = 0; i < kChains; ++i) {
          add(sums[i], min(first + i, next_ - 2), first + i < next_ - 1);
        }
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const Pair<double> start = lines_[i / 2][next_ * Squares::kPairs];
        rest_.v[i] = (i % 2 ? start.y : start.x) -
                     ((sums[0].v[i] + sums[1].v[i]) + (sums[2].v[i] + sums[3].v[i]));
      }
    }

    __device__ void subtractLast() const {
      if (!exists_[0] && !exists_[1]) return;
      MmaTile<double> sum{};
      add(sum, next_ - 1, true);
#pragma unroll
      for (int i = 0; i < 4; i += 2) {
        if (!exists_[i / 2]) continue;
        lines_[i / 2][next_ * Squares::kPairs] = {rest_.v[i] - sum.v[i],
                                                  rest_.v[i + 1] - sum.v[i + 1]};
      }
    }

   private:
    static constexpr int kChains = 4;

    __device__ void add(MmaTile<double>& sum, int square, bool counts) const {
      const int at = square * Squares::kPairs;
      const Pair<double> upper = lines_[0][at], lower = lines_[1][at];
      const Pair<double> b = counts ? right_[at] : Pair<double>{};
      addEightTerms(sum.v, {upper.x, lower.x, upper.y, lower.y}, b.x, b.y);
    }

    int next_;
    bool exists_[2];  // Of its two squares.
    const Pair<double>* right_;
    Pair<double>* lines_[2];
    MmaTile<double> rest_;
  };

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
