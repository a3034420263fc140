// The solve X transpose(L) = C of an MMA tile by a lower triangle of 8 x 8.
#pragma once

#include "cuda/product/mma_tile.cuh"

namespace batchlin::cuda {

// The four lanes of a row take turns. Lane t of them has L's rows 2t and 2t + 1: rows(0 or 1, p)
// gives pair p of either, and `reciprocal` is of their diagonal entries.
template <class T, class Rows>
__device__ __forceinline__ void substitute(MmaTile<T>& x, Rows rows, Pair<T> reciprocal) {
  const int t = quadLane();
  const T link = rows(1, t).x;
  const auto solved = [&] {
    const T upper = x.v[0] * reciprocal.x, lower = x.v[2] * reciprocal.x;
    return MmaTile<T>{upper, fma(-upper, link, x.v[1]) * reciprocal.y, lower,
                      fma(-lower, link, x.v[3]) * reciprocal.y};
  };
#pragma unroll
  for (int turn = 0; turn < 3; ++turn) {
    MmaTile<T> y = solved();
#pragma unroll
    for (int i = 0; i < 4; ++i) y.v[i] = __shfl_sync(kAllLanes, y.v[i], turn, 4);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Pair<T> l = rows(i % 2, turn);
      const T updated = fma(-y.v[i | 1], l.y, fma(-y.v[i & 2], l.x, x.v[i]));
      if (t > turn) x.v[i] = updated;
    }
  }
  x = solved();
}

}  // namespace batchlin::cuda
