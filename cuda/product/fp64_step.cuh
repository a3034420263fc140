// A warp's float64 product of two slabs, eight terms at a time, where only two warps share a
// scheduler. Each step loads the start of the next one, so the tensor cores never wait for it.
#pragma once

#include "cuda/product/mma_tile.cuh"

namespace batchlin::cuda {

// The fragments that a step starts with. `left` and `right` are as SlabFragments. With
// Negated, the step subtracts.
template <int Down, bool Negated = false>
struct StepHead {
  static constexpr int kColumns = 4 / Down;

  double a[Down][4];
  Pair<double> b[kColumns];

  template <class A, class B>
  __device__ void load(const A& left, const B& right, int first) {
#pragma unroll
    for (int i = 0; i < 4 * Down; ++i) {
      const double x = left.one(i / 4 * kMmaRows + i % 2 * 8, first + i / 2 % 2 * 4);
      a[i / 4][i % 4] = Negated ? -x : x;
    }
#pragma unroll
    for (int c = 0; c < kColumns; ++c) b[c] = right.pair(c * kMmaColumns, first);
  }
};

// sums += left * transpose(right) in the first `Used` columns of MMA tiles. loadNext() is called
// halfway.
template <int Used, int Down, int Across, bool Negated, class B, class LoadNext>
__device__ __forceinline__ void addStep(MmaTile<double> (&sums)[Down][Across],
                                        const StepHead<Down, Negated>& head, const B& right,
                                        int first, LoadNext loadNext) {
  constexpr int kAhead = StepHead<Down>::kColumns;
  Pair<double> b[Used];
#pragma unroll
  for (int c = 0; c < Used; ++c) {
    if (c < kAhead) b[c] = head.b[c];
#pragma unroll
    for (int r = 0; r < Down; ++r) addEightTerms(sums[r][c].v, head.a[r], b[c].x, b[c].y);
    if (c + kAhead < Used) b[c + kAhead] = right.pair((c + kAhead) * kMmaColumns, first);
    if (c == (Used - 1) / 2) loadNext();
  }
}

}  // namespace batchlin::cuda
