// Merges the folds of the threads that share an output, and then of the blocks that do. There are
// no atomics: the order depends on the shape and the card alone.
#pragma once

#include "cuda/common/launch.cuh"
#include "cuda/runtime/memory_pool.h"
#include "cuda/strided/folds.cuh"
#include "cuda/strided/indexing.cuh"

namespace batchlin::cuda {
namespace {  // Each file that includes this registers kernels of its own.

constexpr int kFoldThreads = 128;

// In both of these, lane 0 gets the fold of all lanes, and every thread of the block must call.

// The lanes are threads `spacing` apart. A thread whose lane is `lanes` or more only waits.
template <class Fold>
__device__ __forceinline__ void mergeSpaced(Fold& fold, int lane, int lanes, int spacing) {
  __shared__ uint64_t storage[kFoldThreads * sizeof(Fold) / 8];
  Fold* const folds = reinterpret_cast<Fold*>(storage);
  // A level's writers are not those of any other, so one barrier a level is enough.
  for (int half; lanes > 1; lanes = half) {
    half = (lanes + 1) / 2;
    if (lane >= half && lane < lanes) folds[threadIdx.x] = fold;
    __syncthreads();
    if (lane + half < lanes) fold.merge(folds[threadIdx.x + half * spacing]);
  }
}

// The lanes are neighbouring threads, a power of two of them.
template <class Fold>
__device__ __forceinline__ void mergeNeighbours(Fold& fold, int lane, int lanes) {
  for (int half = min(lanes, kWarpSize) / 2; half > 0; half /= 2) {
    uint32_t words[sizeof(Fold) / 4];
    memcpy(words, &fold, sizeof fold);
#pragma unroll
    for (uint32_t& word : words) word = __shfl_xor_sync(kAllLanes, word, half);
    fold.merge(bitCast<Fold>(words));
  }
  mergeSpaced(fold, laneId() == 0 ? lane / kWarpSize : lanes, lanes / kWarpSize, kWarpSize);
}

// Ends a reduction whose blocks each left a fold in parts[outputs][splits].
template <class Fold>
__global__ void __launch_bounds__(kFoldThreads)
    mergeKernel(const Fold* parts, int splits, Divisor lanes, const __grid_constant__ Axes axes,
                const __grid_constant__ Ending<typename Fold::T> ending) {
  awaitEarlierKernels();
  constexpr int kInFlight = 4;
  const auto [output, lane] = lanes.divide(blockIdx.x * kFoldThreads + threadIdx.x);
  const bool inside = output < axes.count;
  Fold fold;
  for (int first = lane; inside && first < splits; first += kInFlight * lanes.value()) {
    Fold some[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int split = first + i * lanes.value();
      if (split < splits) some[i] = parts[int64_t{output} * splits + split];
    }
#pragma unroll
    for (const Fold& one : some) fold.merge(one);
  }
  mergeNeighbours(fold, lane, lanes.value());
  if (inside && lane == 0) ending.store(offsetOf(axes, ending.out, output), fold.result(ending));
}

// Calls fill(parts), whose kernel writes the result itself if `parts` is null.
template <class Fold, class Fill>
void reduceInSplits(const Context& context, const ReduceParams& params, int64_t splits, Fill fill) {
  if (splits == 1) return fill(nullptr);
  const Workspace workspace(context.pool, params.axes.count * splits * sizeof(Fold));
  Fold* const parts = reinterpret_cast<Fold*>(workspace.data());
  fill(parts);
  const int64_t lanes =
      std::min<uint64_t>(std::bit_ceil<uint64_t>(partsOf(splits, 4)), kFoldThreads);
  launch<mergeKernel<Fold>>(
      context, {partsOf(params.axes.count * lanes, kFoldThreads), kFoldThreads}, parts,
      static_cast<int>(splits), Divisor(lanes), params.axes, Ending<typename Fold::T>(params));
}

}  // namespace
}  // namespace batchlin::cuda
