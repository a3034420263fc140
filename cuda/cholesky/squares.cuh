// Factors a float64 triangle that lies in shared memory, a warp to each strip of 16 rows.
//
// Left-looking: while one warp factors the two squares of its diagonal block, those below sum the
// products of their next 16 columns, from zero. Between two diagonal blocks lie only one solve and
// one product, both in the next block's own warp. Uses the named barriers 1 to 3.
#pragma once

#include "cuda/cholesky/wide_leaf.cuh"
#include "cuda/cholesky/wide_output.cuh"
#include "cuda/triangular/held.cuh"

namespace batchlin::cuda {

// The squares on and below the diagonal lie row by row, and each row ends with its WideLeaf.
__host__ __device__ constexpr int squaresBefore(int line) { return line * (line + 3) / 2; }
__host__ __device__ constexpr int squaresFor(int order) {
  return squaresBefore(2 * ceilDiv(order, kMmaRows));
}

// A lane's share of a strip's two rows of squares. The upper row's last column is its inverse.
class StripSquares {
 public:
  __device__ StripSquares(Square* squares, int strip, int lane = laneId())
      : upper_(squares[squaresBefore(2 * strip)] + lane),
        lower_(squares[squaresBefore(2 * strip + 1)] + lane) {}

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

__device__ __forceinline__ WideLeaf& leafAt(Square* squares, int line) {
  return *reinterpret_cast<WideLeaf*>(squares + squaresBefore(line) + line);
}

// One warp's share, for a strip that has rows. Its squares hold the input, with zeros in the rows
// past the order.
class WideStrip {
 public:
  __device__ WideStrip(Square* squares, int strip, int order)
      : squares_(heldInRegister(squares)),
        lane_(__shfl_sync(kAllLanes, laneId(), laneId())),
        own_(squares_, strip, lane_),
        strip_(strip),
        strips_(ceilDiv(order, kBlock)),
        order_(order) {}

  // Writes the blocks left of the diagonal as they are made, and calls written(block) after each.
  template <class Written>
  __device__ void factor(const Window<double>& target, Written written) {
    prepare(2 * strip_, own_.upper(2 * strip_), own_.upper(2 * strip_ + 1));
    prepare(2 * strip_ + 1, own_.lower(2 * strip_ + 1), own_.lower(2 * strip_ + 2));
    const BlockOutput output(target, strip_);
#pragma unroll 1
    for (int block = 0; block < strip_; ++block) {
      solveBlock(block, output);
      written(block);
    }
    factorDiagonal();
  }

  __device__ void copyDiagonal(WideBlock& to) const {
    const int column = 2 * strip_, lane = laneId();
    const Pair<double> own[] = {own_.upper(column), own_.upper(column + 1), own_.lower(column),
                                own_.lower(column + 1), own_.lower(column + 2)};
    to.upper.square[lane] = own[0], to.upper.inverse[lane] = own[1], to.between[lane] = own[2];
    to.lower.square[lane] = own[3], to.lower.inverse[lane] = own[4];
  }

  // The diagonal block, whose roots are now taken with more care, and the zeros right of it. Gives
  // the first of the strip's rows that fails, or the order.
  __device__ int writeRest(const Window<double>& target) const {
    const double root = rootOf(pivot_).value;
    const auto finished = [&](Pair<double> square, int top) {
      const double diagonal = __shfl_sync(kAllLanes, root, top + mmaRow());
      const int along = mmaRow() - 2 * quadLane();
      return Pair<double>{along > 0    ? square.x
                          : along == 0 ? diagonal
                                       : 0,
                          along > 1    ? square.y
                          : along == 1 ? diagonal
                                       : 0};
    };
    const int column = 2 * strip_;
    MmaTile<double> first = stacked(finished(own_.upper(column), 0), own_.lower(column));
    MmaTile<double> second = stacked({}, finished(own_.lower(column + 1), kSquareOrder));
    const BlockOutput output(target, strip_);
#pragma unroll 1
    for (int block = strip_; block < order_ / kBlock; ++block, first = second = {}) {
      output.write(block, first, second);
    }
    if (order_ % kBlock != 0) {
      const StripPlace<double> place(target, strip_);
      place.store(2 * strips_ - 2, first);
      place.store(2 * strips_ - 1, second);
    }
    const unsigned failed = __ballot_sync(kAllLanes, laneId() < kBlock && !isPivot(pivot_));
    return failed ? strip_ * kBlock + __ffs(failed) - 1 : order_;
  }

 private:
  using UpperReady = NamedBarrier<1>;
  using LowerReady = NamedBarrier<2>;
  using StripReady = NamedBarrier<3>;

  // Past the order, the matrix is the identity.
  __device__ void prepare(int line, Pair<double>& square, Pair<double>& inverse) const {
    const int along = mmaRow() - 2 * quadLane();
    inverse = {along == 0 ? 1.0 : 0, along == 1 ? 1.0 : 0};
    if (line * kSquareOrder + mmaRow() >= order_) square = inverse;
  }

  __device__ void solveBlock(int block, const BlockOutput& output) {
    const StripSquares above(squares_, block, lane_);
    const int column = 2 * block, warps = strips_ - block;
    MmaTile<double> first{}, second{};
    if (block > 0) {
      StripReady::wait(warps);
      MmaTile<double> left = own_.load(0), right = above.load(0);
#pragma unroll 2
      for (int k = 1; k <= column; ++k) {
        const MmaTile<double> x = rearranged(left), y = right;
        left = own_.load(min(k, column - 1)), right = above.load(min(k, column - 1));
        first = plusProduct(first, x, upperOf(y));
        second = plusProduct(second, x, lowerOf(y));
      }
    }
    first = own_.load(column) - first;

    UpperReady::wait(warps);
    first = leafAt(squares_, column).solve(first, lane_);
    second = own_.load(column + 1) - plusProduct(second, first, above.lower(column));
    keep(column, first);

    LowerReady::wait(warps);
    second = leafAt(squares_, column + 1).solve(second, lane_);
    keep(column + 1, second);
    output.write(block, first, second);
  }

  __device__ void keep(int column, const MmaTile<double>& x) {
    left_ = plusProduct(left_, x, upperOf(x));
    own_.store(column, x);
    right_ = plusProduct(right_, x, lowerOf(x));
  }

  // The first 16 lanes have the block's rows, and the next eight the inverse's.
  __device__ void factorDiagonal() {
    const int column = 2 * strip_, warps = strips_ - strip_;
    const bool hasBelow = warps > 1;
    const int group = lane_ >> 3, line = lane_ & 7;
    const Pair<double> input = own_.lower(column + 1);
    own_.store(column, own_.load(column) - left_);
    if (strip_ > 0 && hasBelow) StripReady::arrive(warps);
      // As a loop, it keeps ptxas from moving the first arrival past the second square.
#pragma unroll 1
    for (int half = 0;; ++half) {
      WideLeaf& leaf = leafAt(squares_, column + half);
      Square& lower = squares_[squaresBefore(column + 1) + column + half];
      Square& own = group >= 2 ? leaf.inverse : group == 1 ? lower : leaf.square;
      __syncwarp();
      const double pivot =
          leaf.factor(rowOf(own, line), group >= 2, group >= half && group < 3, line);
      if (group == half) pivot_ = pivot;
      if (half == 1) break;
      const Pair<double> between = own_.lower(column);
      if (hasBelow) UpperReady::arrive(warps);
      const MmaTile<double> sum = plusProduct(right_, stacked(between, between), between);
      own_.lower(column + 1) = {input.x - sum.v[2], input.y - sum.v[3]};
    }
    if (hasBelow) LowerReady::arrive(warps);
  }

  Square* squares_;
  int lane_;  // Through a shuffle, for the reason of heldInRegister.
  StripSquares own_;
  int strip_, strips_, order_;
  MmaTile<double> left_{}, right_{};  // The diagonal block's sums.
  double pivot_ = 1;                  // Of the lane's row.
};

}  // namespace batchlin::cuda
