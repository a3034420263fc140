// A float32 product of two slabs for kernels with few warps to hide the latency of an MMA.
#pragma once

#include "cuda/product/mma_tile.cuh"

namespace batchlin::cuda {

// As subtractTerms in float32, to the bit. But the MMAs of `Group` columns of MMA tiles take turns,
// as each must wait for the one before it on the same sums.
template <int Terms, int Group, int Down, int Across, class A, class B>
__device__ __forceinline__ void subtractInterleaved(MmaTile<float> (&sums)[Down][Across],
                                                    const A& left, const B& right) {
  constexpr auto kHi = &Tf32Parts::hi, kLo = &Tf32Parts::lo;
  constexpr int kSteps = Terms / 8, kChains = Down * Group;
  Multiplier<float> a[kSteps][Down];
#pragma unroll
  for (int i = 0; i < kSteps * Down; ++i) {
    const Pair<float> upper = left.pair(i % Down * kMmaRows, i / Down * 8);
    const Pair<float> lower = left.pair(i % Down * kMmaRows + 8, i / Down * 8);
    a[i / Down][i % Down].set({upper.x, upper.y, lower.x, lower.y});
  }
#pragma unroll
  for (int first = 0; first < Across; first += Group) {
    Tf32Parts b[kSteps][Group][2];
    float run[kChains][4] = {};
    const auto addStep = [&]<auto Left, auto Right>(int s) {
#pragma unroll
      for (int i = 0; i < kChains; ++i)
        addTf32Terms<Left, Right>(run[i], a[s][i % Down].a, b[s][i / Down]);
    };
#pragma unroll
    for (int s = 0; s < kSteps; ++s) {
#pragma unroll
      for (int c = 0; c < Group; ++c) {
        const Pair<float> terms = right.pair((first + c) * kMmaColumns, 8 * s);
        b[s][c][0] = Tf32Parts::of(terms.x), b[s][c][1] = Tf32Parts::of(terms.y);
      }
      addStep.template operator()<kLo, kHi>(s);
      addStep.template operator()<kHi, kLo>(s);
    }
#pragma unroll
    for (int s = 0; s < kSteps; ++s) addStep.template operator()<kHi, kHi>(s);
#pragma unroll
    for (int i = 0; i < 4 * kChains; ++i)
      sums[i / 4 % Down][first + i / 4 / Down].v[i % 4] += run[i / 4][i % 4];
  }
}

}  // namespace batchlin::cuda
