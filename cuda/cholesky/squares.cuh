// Factors a float64 triangle that lies in shared memory, a warp to each strip of 16 rows.
//
// Left-looking: while one warp factors the two squares of its diagonal block, those below sum the
// products of their next 16 columns, from zero. Between two diagonal blocks lie only one solve and
// one product, both in the next block's own warp. Uses the named barriers 1 to 3.
#pragma once

#include "cuda/cholesky/wide_leaf.cuh"
#include "cuda/common/geometry.h"
#include "cuda/triangular/window.cuh"

namespace batchlin::cuda {

// The squares on and below the diagonal, row by row. One on the diagonal ends as its WideLeaf.
__host__ __device__ constexpr int squaresFor(int order) {
  return triangular(2 * ceilDiv(order, kMmaRows));
}
static_assert(sizeof(WideLeaf) == sizeof(Square));

// A lane's share of a strip's two rows of squares. The upper row lacks the last column.
class StripSquares {
 public:
  __device__ StripSquares(Square* squares, int strip)
      : upper_(squares[triangular(2 * strip)] + laneId()),
        lower_(squares[triangular(2 * strip + 1)] + laneId()) {}

  __device__ Pair<double>& upper(int column) const { return upper_[column * kWarpSize]; }
  __device__ Pair<double>& lower(int column) const { return lower_[column * kWarpSize]; }

  __device__ MmaTile<double> load(int column) const {
    return stacked(upper(column), lower(column));
  }
  __device__ void store(int column, const MmaTile<double>& x) const {
    upper(column) = upperOf(x), lower(column) = lowerOf(x);
  }

 private:
  Pair<double>*upper_, *lower_;
};

// Of the square on the diagonal in this row of squares.
__device__ __forceinline__ WideLeaf& leafAt(Square* squares, int line) {
  return *reinterpret_cast<WideLeaf*>(squares + triangular(line + 1) - 1);
}

// Writes blocks of 16 x 16 that have all their columns, in a fraction of StripPlace's instructions.
class BlockOutput {
 public:
  __device__ explicit BlockOutput(const Window<double>& window)
      : first_(window.at(mmaRow(), 2 * quadLane())),
        down_(window.rowStride),
        across_(window.columnStride),
        rows_(window.rows - mmaRow()),
        paired_(across_ == 1 && down_ % 2 == 0 &&
                reinterpret_cast<uintptr_t>(window.data) % sizeof(Pair<double>) == 0) {}

  __device__ void write(int strip, int block, const MmaTile<double>& first,
                        const MmaTile<double>& second) const {
    double* const at = first_ + (strip * down_ + block * across_) * kBlock;
    const int rows = rows_ - strip * kBlock;
    if (paired_) {
      auto* const upper = reinterpret_cast<Pair<double>*>(at);
      auto* const lower = reinterpret_cast<Pair<double>*>(at + kSquareOrder * down_);
      if (rows > 0) upper[0] = upperOf(first), upper[4] = upperOf(second);
      if (rows > kSquareOrder) lower[0] = lowerOf(first), lower[4] = lowerOf(second);
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int row = i / 2 * kSquareOrder;
        double* const to = at + (row * down_ + i % 2 * across_);
        if (rows > row) to[0] = first.v[i], to[kSquareOrder * across_] = second.v[i];
      }
    }
  }

 private:
  double* first_;
  int down_, across_, rows_;
  bool paired_;
};

// One warp's share, for a strip that has rows. Its squares hold the input, with zeros in the rows
// past the order.
class WideStrip {
 public:
  __device__ WideStrip(Square* squares, int strip, int order)
      : squares_(squares),
        own_(squares, strip),
        strip_(strip),
        strips_(ceilDiv(order, kBlock)),
        order_(order) {}

  // Gives the first of the strip's rows that fails, or the order. By then the strip's block column
  // is finished too.
  __device__ int factor() {
    pad(own_.upper(2 * strip_), 2 * strip_);
    pad(own_.lower(2 * strip_ + 1), 2 * strip_ + 1);
#pragma unroll 1
    for (int block = 0; block < strip_; ++block) solveBlock(block);
    const int good = factorDiagonal();
    ColumnReady::wait(strips_ - strip_);
    return good < kBlock ? strip_ * kBlock + good : order_;
  }

  // A warp that is done writes for those that are not.
  __device__ void writeColumn(const Window<double>& target) const {
    const BlockOutput output(target);
    if (strip_ + 1 == strips_) {
      const StripPlace<double> place(target, strip_);
      place.store(2 * strip_, left_);
      place.store(2 * strip_ + 1, right_);
    } else {
      output.write(strip_, strip_, left_, right_);
    }
#pragma unroll 2
    for (int strip = strip_ + 1; strip < strips_; ++strip) {
      const StripSquares below(squares_, strip);
      output.write(strip, strip_, below.load(2 * strip_), below.load(2 * strip_ + 1));
    }
  }

  // Right of the strip's diagonal block.
  __device__ void writeZeros(const Window<double>& target) const {
    if (strip_ + 1 == strips_) return;
    const BlockOutput output(target);
#pragma unroll 1
    for (int block = strip_ + 1; block < strips_ - 1; ++block) output.write(strip_, block, {}, {});
    const StripPlace<double> place(target, strip_);
#pragma unroll 1
    for (int c = 2 * strips_ - 2; c < 2 * strips_; ++c) place.store(c, {});
  }

 private:
  using UpperReady = NamedBarrier<1>;
  using LowerReady = NamedBarrier<2>;
  using ColumnReady = NamedBarrier<3>;

  // Past the order, the matrix is the identity.
  __device__ void pad(Pair<double>& square, int line) const {
    if (line * kSquareOrder + mmaRow() < order_ || quadLane() != mmaRow() / 2) return;
    (&square.x)[mmaRow() % 2] = 1;
  }

  __device__ void solveBlock(int block) {
    const StripSquares above(squares_, block);
    const int column = 2 * block, warps = strips_ - block;
    MmaTile<double> first{}, second{};
#pragma unroll 2
    for (int k = 0; k < column; ++k) {
      const MmaTile<double> x = rearranged(own_.load(k));
      first = plusProduct(first, x, above.upper(k));
      second = plusProduct(second, x, above.lower(k));
    }
    first = own_.load(column) - first;

    UpperReady::wait(warps);
    first = leafAt(squares_, column).solve(first);
    second = own_.load(column + 1) - plusProduct(second, first, above.lower(column));
    keep(column, first);

    LowerReady::wait(warps);
    keep(column + 1, leafAt(squares_, column + 1).solve(second));
    ColumnReady::wait(warps);
  }

  __device__ void keep(int column, const MmaTile<double>& x) {
    left_ = plusProduct(left_, x, upperOf(x));
    own_.store(column, x);
    right_ = plusProduct(right_, x, lowerOf(x));
  }

  // Gives the number of rows before the first that fails.
  __device__ int factorDiagonal() {
    const int column = 2 * strip_, warps = strips_ - strip_;
    left_ = own_.load(column) - left_;
    const Pair<double> input = own_.lower(column + 1);
    Pair<double> square = upperOf(left_);
    int good = 0;
    __syncwarp();
    // As a loop, it keeps ptxas from moving the first arrival past the second square.
#pragma unroll 1
    for (int half = 0;; ++half) {
      WideLeaf& leaf = leafAt(squares_, column + half);
      const int rows = leaf.factor(square);
      if (good == half * kSquareOrder) good += rows;
      if (half == 1) break;
      const Pair<double> between = lowerOf(leaf.solve(stacked({}, lowerOf(left_))));
      right_ = plusProduct(right_, stacked({}, between), between);
      own_.lower(column) = between;
      UpperReady::arrive(warps);
      left_ = stacked(square, between);
      square = {input.x - right_.v[2], input.y - right_.v[3]};
    }
    LowerReady::arrive(warps);
    right_ = stacked({}, square);
    return good;
  }

  Square* squares_;
  StripSquares own_;
  int strip_, strips_, order_;
  MmaTile<double> left_{}, right_{};  // The diagonal block's sums, and then its factor.
};

}  // namespace batchlin::cuda
