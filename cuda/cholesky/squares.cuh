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

// Writes a strip from left to right, 16 whole columns at a time. It lies on the chain, where
// StripPlace's checks and arithmetic would take as long as a solve.
class StripOutput {
 public:
  __device__ StripOutput(const Window<double>& window, int strip)
      : at_(window.at(strip * kMmaRows + mmaRow(), 2 * quadLane())),
        down_(8 * window.rowStride),
        across_(window.columnStride),
        rows_(window.rows - strip * kMmaRows - mmaRow()),
        paired_(across_ == 1 && window.rowStride % 2 == 0 &&
                reinterpret_cast<uintptr_t>(window.data) % sizeof(Pair<double>) == 0) {}

  __device__ void write(const MmaTile<double>& first, const MmaTile<double>& second) {
    if (paired_) {
      auto* const upper = reinterpret_cast<Pair<double>*>(at_);
      auto* const lower = reinterpret_cast<Pair<double>*>(at_ + down_);
      if (rows_ > 0) upper[0] = upperOf(first), upper[4] = upperOf(second);
      if (rows_ > 8) lower[0] = lowerOf(first), lower[4] = lowerOf(second);
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        double* const to = at_ + i / 2 * down_ + i % 2 * across_;
        if (rows_ > i / 2 * 8) to[0] = first.v[i], to[kSquareOrder * across_] = second.v[i];
      }
    }
    at_ += 2 * kSquareOrder * across_;
  }

 private:
  double* at_;
  int down_, across_, rows_;
  bool paired_;
};

// One warp's share, for a strip that has rows. Its squares hold the input, with zeros in the rows
// past the order. Writes the strip of `target`, zeros included, and calls written(block) after each
// 16 columns of the factor. Gives the first of its rows that fails, or one past the order.
template <class Written>
__device__ __forceinline__ int factorWideStrip(Square* squares, const Window<double>& target,
                                               int strip, int strips, Written written) {
  using StripReady = NamedBarrier<1>;
  using UpperReady = NamedBarrier<2>;
  using LowerReady = NamedBarrier<3>;
  const StripSquares own(squares, strip);
  const bool hasBelow = strip + 1 < strips;
  StripOutput output(target, strip);

  MmaTile<double> left{}, right{};  // The sums of the diagonal block.
#pragma unroll 1
  for (int block = 0; block < strip; ++block) {
    const StripSquares above(squares, block);
    const int column = 2 * block, warps = strips - block;
    if (block > 0) StripReady::wait(warps);
    MmaTile<double> first{}, second{};
#pragma unroll 2
    for (int k = 0; k < column; ++k) {
      const MmaTile<double> x = own.load(k);
      first = plusProduct(first, x, above.upper(k));
      second = plusProduct(second, x, above.lower(k));
    }
    first = own.load(column) - first;

    UpperReady::wait(warps);
    first = leafAt(squares, column).solve(first);
    second = own.load(column + 1) - plusProduct(second, first, above.lower(column));
    own.store(column, first);
    left = plusProduct(left, first, upperOf(first));
    right = plusProduct(right, first, lowerOf(first));

    LowerReady::wait(warps);
    second = leafAt(squares, column + 1).solve(second);
    left = plusProduct(left, second, upperOf(second));
    right = plusProduct(right, second, lowerOf(second));
    own.store(column + 1, second);
    if (block + 1 == strip) StripReady::arrive(warps - 1);
    output.write(first, second);
    written(block);
  }

  const int column = 2 * strip, top = strip * kMmaRows;
  const auto padded = [&](Pair<double> square, int firstRow) {
    const int along = firstRow + mmaRow() < target.rows ? -1 : mmaRow() - 2 * quadLane();
    return Pair<double>{along == 0 ? 1 : square.x, along == 1 ? 1 : square.y};
  };
  left = stacked(padded(own.upper(column), top), own.lower(column)) - left;
  const Pair<double> input = padded(own.lower(column + 1), top + kSquareOrder);
  Pair<double> upper = upperOf(left), between = lowerOf(left);
  __syncwarp();
  int good = leafAt(squares, column).factor<true>(upper, between);
  left = stacked(upper, between);
  right = plusProduct(right, stacked(between, between), between);
  own.lower(column) = between;
  UpperReady::arrive(strips - strip);

  Pair<double> lower{input.x - right.v[2], input.y - right.v[3]};
  const int further = leafAt(squares, column + 1).factor<false>(lower, between);
  LowerReady::arrive(strips - strip);
  if (good == kSquareOrder) good += further;

  const StripPlace<double> place(target, strip);
  if (hasBelow) {
    output.write(left, stacked({}, lower));
  } else {
    place.store(column, left);
    place.store(column + 1, stacked({}, lower));
  }
  written(strip);
#pragma unroll 1
  for (int block = strip + 2; block < strips; ++block) output.write({}, {});
#pragma unroll 1
  for (int c = 2 * strips - 2; hasBelow && c < 2 * strips; ++c) place.store(c, {});
  return good < kMmaRows ? top + good : target.rows;
}

}  // namespace batchlin::cuda
