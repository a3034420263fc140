// A lower triangular tile L in shared memory, and the solve X transpose(L) = C of a strip by it.
//
// This is true substitution, with no inverted blocks, so it is backward stable whatever L's
// condition.
#pragma once

#include "cuda/common/geometry.h"
#include "cuda/triangular/stepped.cuh"
#include "cuda/triangular/substitute.cuh"
#include "cuda/triangular/window.cuh"

namespace batchlin::cuda {

// Row-major squares of 8 x 8, of which lane l's Pair is elements 2l and 2l + 1.
template <class Shape>
struct alignas(16) Triangle {
  using T = typename Shape::Element;
  static constexpr int kSquare = kMmaColumns * kMmaColumns;

  T squares[triangular(Shape::kMmaTiles)][kSquare];
  T reciprocals[Shape::kOrder];  // Of the diagonal.

  __device__ T* square(int row, int column) { return squares[triangular(row) + column]; }
  __device__ Pair<T>& pair(int row, int column) {
    return reinterpret_cast<Pair<T>*>(square(row, column))[laneId()];
  }

  // Starts the copies. The window's flip reverses its rows too, which makes an upper tile lower.
  __device__ void fetchSquares(const Window<T>& from) {
    // A thread takes one element of every square in some of the columns of squares.
    constexpr int kAtOnce = Shape::kThreads / kSquare;
    const int i = threadIdx.x % kSquare / 8, first = threadIdx.x / kSquare * 8 + threadIdx.x % 8;
    const int sign = from.flip ? -8 : 8;
    const int down = sign * from.rowStride, across = sign * kAtOnce * from.columnStride;
    const int begin = from.flip ? Shape::kOrder - from.rows : 0;
    const int end = from.flip ? Shape::kOrder : from.rows;
    const T* line = from.at(i ^ from.flip, first ^ from.flip);
#pragma unroll
    for (int r = 0; r < Shape::kMmaTiles; ++r, line = stepped(line, down)) {
      const int row = 8 * r + i;
      const T* element = line;
#pragma unroll
      for (int c = 0; c <= r; c += kAtOnce, element = stepped(element, across)) {
        const int column = first + 8 * c;
        const bool below = c + kAtOnce <= r;
        if (!below && column / 8 > r) continue;
        copyAsyncOrZero(square(r, c) + threadIdx.x, element,
                        (below || column <= row) && column >= begin && row < end);
      }
    }
  }

  __device__ void fetch(const Window<T>& from) {
    fetchSquares(from);
    if (threadIdx.x < Shape::kOrder) {
      const int row = threadIdx.x ^ from.flip;
      reciprocals[threadIdx.x] = row < from.rows ? 1 / *from.at(row, row) : 0;
    }
  }

  // Solves an MMA tile by diagonal square `index`.
  __device__ void substitute(MmaTile<T>& x, int index) {
    const int t = quadLane();
    const auto* const rows = reinterpret_cast<const Pair<T>*>(square(index, index)) + 8 * t;
    cuda::substitute(
        x, [&](int row, int pair) { return rows[4 * row + pair]; },
        reinterpret_cast<const Pair<T>*>(reciprocals)[4 * index + t]);
  }

  // Takes a solved MMA tile out of those right of it, up to `end`, and moves each one place left.
  // So the next MMA tile is always the first, and the loop over MMA tiles need not be unrolled.
  template <bool Unrolled = false>
  __device__ void eliminate(typename Shape::Strip& strip, const MmaTile<T>& x, int index, int end) {
    typename Shape::Left left[1];
    left[0].set(x);
#pragma unroll
    for (int c = 1; c < Shape::kMmaTiles; ++c) {
      // Products overlap only where no branch parts them, so a few past the end are made too.
      if (!Unrolled && c % 4 == 1 && index + c >= end) break;
      if (Unrolled && index + c >= Shape::kMmaTiles) continue;
      const Pair<T> right[1] = {pair(min(index + c, Shape::kMmaTiles - 1), index)};
      strip[c - 1] = minusRun(strip[c], left, right);
    }
  }

  // `strip` is the warp's first.
  template <bool Unrolled = false>
  __device__ void solve(typename Shape::Sums& sums, const Window<T>& to, int strip) {
    constexpr int kOwn = Shape::kOwnStrips;
    static_assert(kOwn <= 2);
    const int end = to.flip ? Shape::kMmaTiles : ceilDiv(to.columns, kMmaColumns);
    StripPlace<T> places[] = {{to, strip}, {to, strip + 1}};
    constexpr int kUnrolled = Unrolled ? Shape::kMmaTiles : 1;
#pragma unroll kUnrolled
    for (int index = 0; index < Shape::kMmaTiles; ++index) {
      if (index >= end) break;
      MmaTile<T> x[kOwn];
#pragma unroll
      for (int s = 0; s < kOwn; ++s) {
        x[s] = sums[s][0];
        substitute(x[s], index);
      }
#pragma unroll
      for (int s = 0; s < kOwn; ++s) {
        eliminate<Unrolled>(sums[s], x[s], index, end);
        places[s].store(0, x[s]);
        places[s].advance();
      }
    }
  }
};

}  // namespace batchlin::cuda
