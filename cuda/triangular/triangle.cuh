// A lower triangular tile L in shared memory, and the solve X transpose(L) = C of a strip by it.
//
// This is true substitution, with no inverted blocks, so it is backward stable whatever L's
// condition.
#pragma once

#include "cuda/common/geometry.h"
#include "cuda/triangular/window.cuh"

namespace batchlin::cuda {

// Row-major squares of 8 x 8, of which lane l's Pair is elements 2l and 2l + 1.
template <class Shape>
struct alignas(16) Triangle {
  using T = typename Shape::Element;
  static constexpr int kSquare = kPatchColumns * kPatchColumns;

  T squares[triangular(Shape::kPatches)][kSquare];
  T reciprocals[Shape::kOrder];  // Of the diagonal.

  __device__ T* square(int row, int column) { return squares[triangular(row) + column]; }
  __device__ Pair<T>& pair(int row, int column) {
    return reinterpret_cast<Pair<T>*>(square(row, column))[laneId()];
  }

  // Starts the copies. The window's flip reverses its rows too, which makes an upper tile lower.
  __device__ void fetch(const Window<T>& from) {
    const int i = threadIdx.x % kSquare / 8, j = threadIdx.x % 8;
#pragma unroll 1
    for (int r = 0; r < Shape::kPatches; ++r) {
      for (int c = threadIdx.x / kSquare; c <= r; c += Shape::kThreads / kSquare) {
        const int row = 8 * r + i, column = 8 * c + j;
        const bool wanted = column <= row && max(row ^ from.flip, column ^ from.flip) < from.rows;
        copyAsyncPart<sizeof(T)>(square(r, c) + 8 * i + j,
                                 from.at(row ^ from.flip, column ^ from.flip),
                                 wanted ? sizeof(T) : 0);
      }
    }
    if (threadIdx.x < Shape::kOrder) {
      const int row = threadIdx.x ^ from.flip;
      reciprocals[threadIdx.x] = row < from.rows ? 1 / *from.at(row, row) : 0;
    }
  }

  // Solves a patch by diagonal square `index`. The four lanes of a row take turns.
  __device__ void substitute(Patch<T>& x, int index) {
    const int t = quadLane();
    const auto* const rows = reinterpret_cast<const Pair<T>*>(square(index, index)) + 8 * t;
    const Pair<T> reciprocal = reinterpret_cast<const Pair<T>*>(reciprocals)[4 * index + t];
    const T link = rows[4 + t].x;
    const auto solved = [&] {
      const T upper = x.v[0] * reciprocal.x, lower = x.v[2] * reciprocal.x;
      return Patch<T>{upper, fma(-upper, link, x.v[1]) * reciprocal.y, lower,
                      fma(-lower, link, x.v[3]) * reciprocal.y};
    };
#pragma unroll
    for (int turn = 0; turn < 3; ++turn) {
      Patch<T> y = solved();
#pragma unroll
      for (int i = 0; i < 4; ++i) y.v[i] = __shfl_sync(kAllLanes, y.v[i], turn, 4);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const Pair<T> l = rows[4 * (i % 2) + turn];
        const T updated = fma(-y.v[i | 1], l.y, fma(-y.v[i & 2], l.x, x.v[i]));
        if (t > turn) x.v[i] = updated;
      }
    }
    x = solved();
  }

  // Takes a solved patch out of those right of it, up to `end`, and moves each one place left. So
  // the next patch is always the first, and the loop over patches need not be unrolled.
  __device__ void eliminate(typename Shape::Strip& strip, const Patch<T>& x, int index, int end) {
    Multiplier<T> left[1];
    left[0].set(x);
#pragma unroll
    for (int c = 1; c < Shape::kPatches; ++c) {
      if (index + c >= end) break;
      const Pair<T> right[1] = {pair(index + c, index)};
      strip[c - 1] = minusProduct(strip[c], left, right);
    }
  }

  __device__ void solve(typename Shape::Strip& sums, const Window<T>& to, int strip) {
    const int end = to.flip ? Shape::kPatches : ceilDiv(to.columns, kPatchColumns);
#pragma unroll 1
    for (int index = 0; index < end; ++index) {
      Patch<T> x = sums[0];
      substitute(x, index);
      eliminate(sums, x, index, end);
      to.store(strip, index, x);
    }
  }
};

}  // namespace batchlin::cuda
