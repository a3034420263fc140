// A warp's product of two slabs (slab.cuh): the inner loop of every product whose operands keep
// their full width. The warp's share of the tile, the arithmetic and the depth are parameters.
#pragma once

#include "cuda/product/slab.cuh"

namespace batchlin::cuda {

// sums -= left * transpose(right), over `Terms` terms from `firstTerm`. `Left` is a multiplier of
// mma_tile.cuh. MMA tiles from column `across` on may be left out. With Apart, these terms are
// summed from zero.
template <class Left, int Terms, bool Apart = false, class T, int Down, int Across, class A,
          class B>
__device__ __forceinline__ void subtractTerms(MmaTile<T> (&sums)[Down][Across], const A& left,
                                              const B& right, int firstTerm, int across) {
  constexpr int kSteps = Terms / 8;
  Left a[Down][kSteps];
#pragma unroll
  for (int i = 0; i < Down * kSteps; ++i) {
    const int r = i / kSteps, s = i % kSteps;
    const Pair<T> upper = left.pair(r * kMmaRows, firstTerm + 8 * s);
    const Pair<T> lower = left.pair(r * kMmaRows + 8, firstTerm + 8 * s);
    a[r][s].set({upper.x, upper.y, lower.x, lower.y});
  }
#pragma unroll
  for (int c = 0; c < Across; ++c) {
    // Products overlap only where no branch parts them, so they go in groups.
    if (c > 0 && c % (kSteps == 1 ? 4 : 2) == 0 && c >= across) break;
    Pair<T> b[kSteps];
#pragma unroll
    for (int s = 0; s < kSteps; ++s) b[s] = right.pair(c * kMmaColumns, firstTerm + 8 * s);
#pragma unroll
    for (int r = 0; r < Down; ++r) {
      sums[r][c] = Apart ? minusRun(sums[r][c], a[r], b) : minusProduct(sums[r][c], a[r], b);
    }
  }
}

}  // namespace batchlin::cuda
