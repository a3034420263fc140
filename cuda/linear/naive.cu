// The plainest product with quantised weights: a warp takes 16 rows and one token, all in FP32.
//
// It narrows nothing, and so is the floor against which the other routes can be checked.
#include "cuda/common/launch.cuh"
#include "cuda/linear/activations.cuh"
#include "cuda/linear/slab.cuh"

namespace batchlin::cuda {
namespace {

template <class Packing>
__global__ void __launch_bounds__(kWarpSize)
    multiplyStrip(const __grid_constant__ LinearParams p, Routing routing) {
  __shared__ float x[kSlab];
  const int64_t strip = blockIdx.x / p.m, token = blockIdx.x % p.m;
  const GatedView view{MatrixView(p.x), MatrixView(p.gate), p.activation};
  awaitEarlierKernels();
  if (!routing.uses(token)) return;
  const int64_t source = routing.sourceOf(token);
  float sums[2] = {};
  for (int s = 0; s < slabsOf(p.shape); ++s) {
    __syncwarp();
#pragma unroll 1
    for (int i = laneId(); i < kSlab; i += kWarpSize) {
      x[i] = s * kSlab + i < p.shape.k ? view.at<float>(source, s * kSlab + i) : 0;
    }
    __syncwarp();
    LaneSlab<Packing> slab;
    slab.load(slabAt<Packing>(p, strip, s) + routing.offsetOf(token));
    forWeights(slab, [&](int r, int column, float w) { sums[r] = fmaf(w, x[column], sums[r]); });
  }
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    sums[r] += __shfl_xor_sync(kAllLanes, sums[r], 1);
    sums[r] += __shfl_xor_sync(kAllLanes, sums[r], 2);
    if (laneId() % 4 == 0) storeOutput(p, token, strip * kBlock + 8 * r + laneId() / 4, sums[r]);
  }
}

}  // namespace

void multiplyNaively(const Context& context, const LinearParams& p, const Routing& routing) {
  withPacking(p.shape.format, [&]<class Packing>() {
    launch<multiplyStrip<Packing>>(context, {ceilDiv(p.shape.n, kBlock) * p.m, kWarpSize}, p,
                                   routing);
  });
}

}  // namespace batchlin::cuda
