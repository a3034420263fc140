// A warp's slab, from registers, times a stage of x in shared memory, a few steps at a time.
//
// The sum is a Fragment for each 16 tokens. Its v[4h + 2r + e] is row g + 8r and token 8h + 2t + e.
#pragma once

#include "cuda/product/packed_product.cuh"

namespace batchlin::cuda {

template <class Engine, int Blocks>
struct StepProduct;

template <int Blocks>
struct StepProduct<PortableEngine, Blocks> {
  // sum = weights * x, or with `accumulate` that is added. It may still be running until finish().
  template <int Steps>
  __device__ static void start(Fragment (&sum)[Blocks], Part (&weights)[Steps], const std::byte* x,
                               bool accumulate) {
#pragma unroll
    for (int i = 0; i < Steps * Blocks; ++i) {
      if (i < Blocks && !accumulate) sum[i] = {};
      mma(sum[i % Blocks], weights[i / Blocks],
          reinterpret_cast<const StoredPart*>(x)[i].load<Side::Right>());
    }
  }
  __device__ static void finish(Fragment (&)[Blocks]) {}
  __device__ static void release(PhaseBarrier& free) { free.arrive(); }
};

template <int Blocks>
struct StepProduct<HopperEngine, Blocks> {
  template <int Steps>
  __device__ static void start(Fragment (&sum)[Blocks], Part (&weights)[Steps], const std::byte* x,
                               bool accumulate) {
    // The operands must be complete before the fence.
#pragma unroll
    for (Part& w : weights) asm volatile("" : "+r"(w.x), "+r"(w.y), "+r"(w.z), "+r"(w.w));
    const uint64_t first = wgmma::describe(x);
    if (!accumulate) wgmma::claim(sum);
    wgmma::begin();
#pragma unroll
    for (int step = 0; step < Steps; ++step) {
      wgmma::multiply(sum, weights[step], first + step * Blocks * kPartBytes / 16,
                      accumulate || step > 0);
    }
    wgmma::commit();
  }
  __device__ static void finish(Fragment (&sum)[Blocks]) { wgmma::await(sum); }
  __device__ static void release(PhaseBarrier& free) {
    if (laneId() == 0) free.arrive(kWarpSize);
  }
};

}  // namespace batchlin::cuda
