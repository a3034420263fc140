// Experts whose weights are not quantised, to float32's accuracy.
//
// A thread block takes 16 rows of the weights and up to 16 rows of one tile. Its warps share k, and
// load both operands straight to registers.
#include "cuda/common/launch.cuh"
#include "cuda/experts/steps.h"
#include "cuda/linear/activations.cuh"
#include "cuda/product/mma_tile.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kWarps = 4;
constexpr int kMmaTiles = kBlock / kMmaColumns;

template <bool TensorCores>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    multiplyRows(const __grid_constant__ LinearParams p, Dtype dtype, Routing routing) {
  __shared__ MmaTile<float> ofWarp[kWarps][kMmaTiles][kWarpSize];
  const unsigned strips = ceilDiv(p.shape.n, kBlock);
  const int64_t top = int64_t{blockIdx.x % strips} * kBlock;
  const int64_t first = int64_t{blockIdx.x / strips} * (routing.sizes ? kBlock : 1);
  const int64_t tile = routing.sizes ? first / p.plan.tokens : first;
  const int warp = warpId();
  awaitEarlierKernels();
  const int64_t end = routing.sizes ? tile * p.plan.tokens + routing.sizes[tile] : first + 1;
  if (!routing.uses(tile) || first >= end) return;

  const void* const own = static_cast<const std::byte*>(p.weights) + routing.offsetOf(tile);
  const MatrixView weights(Matrices{own, dtype, p.shape.k, 1});
  const GatedView x{MatrixView(p.x), MatrixView(p.gate), p.activation};
  int64_t rows[2], sources[kMmaTiles];
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    rows[i] = min(top + 8 * i + mmaRow(), p.shape.n - 1);
    sources[i] = routing.sourceOf(min(first + 8 * i + mmaRow(), end - 1));
  }
  MmaTile<float> sums[kMmaTiles] = {};
#pragma unroll 1
  for (int64_t left = warp * kBlock; left < p.shape.k; left += kWarps * kBlock) {
    const int64_t column = left + 4 * quadLane();
    const float4 upper = weights.four(rows[0], column, p.shape.k);
    const float4 lower = weights.four(rows[1], column, p.shape.k);
    float4 terms[kMmaTiles];
#pragma unroll
    for (int i = 0; i < kMmaTiles; ++i) terms[i] = x.four(sources[i], column, p.shape.k);
    __syncwarp();
    MultiplierOf<float, TensorCores> a[2];
    a[0].set({upper.x, upper.y, lower.x, lower.y});
    a[1].set({upper.z, upper.w, lower.z, lower.w});
#pragma unroll
    for (int i = 0; i < kMmaTiles; ++i) {
      const Pair<float> b[2] = {{terms[i].x, terms[i].y}, {terms[i].z, terms[i].w}};
      sums[i] = minusProduct(sums[i], a, b);
    }
  }

#pragma unroll
  for (int i = 0; i < kMmaTiles; ++i) ofWarp[warp][i][laneId()] = sums[i];
  __syncthreads();
  if (warp >= kMmaTiles) return;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    float total = 0;
#pragma unroll
    for (int from = 0; from < kWarps; ++from) total -= ofWarp[from][warp][laneId()].v[i];
    const int64_t token = first + warp * kMmaColumns + 2 * quadLane() + i % 2;
    if (token < end) storeOutput(p, token, top + i / 2 * 8 + mmaRow(), total);
  }
}

}  // namespace

void multiplyDense(const Context& context, const LinearParams& p, Dtype dtype,
                   const Routing& routing) {
  const int64_t blocks = ceilDiv(p.shape.n, kBlock) * (routing.sizes ? p.m / kBlock : p.m);
  withFlag(p.plan.route != LinearRoute::Naive, [&]<bool TensorCores>() {
    launch<multiplyRows<TensorCores>>(context, {blocks, kWarps * kWarpSize}, p, dtype, routing);
  });
}

}  // namespace batchlin::cuda
