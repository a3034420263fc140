// The short kernels before and after the tensor-core product of linear.
#include <algorithm>

#include "cuda/common/launch.cuh"
#include "cuda/linear/activations.cuh"
#include "cuda/linear/gemm_job.h"

namespace batchlin::cuda {
namespace {

// Few enough to start beside a block of the product that is still running.
constexpr int kMostWarps = 16;
constexpr int kSumThreads = 128;
constexpr int kSumRows = 4 * kSumThreads;

// A thread block to each token, also those that pad the last tile.
template <bool Plain>
__global__ void __launch_bounds__(kMostWarps* kWarpSize, 2)
    narrowRows(const __grid_constant__ LinearParams p, const __grid_constant__ GemmJob job) {
  __shared__ float largestOfWarp[kMostWarps];
  const int64_t token = blockIdx.x;
  admitNextKernel();
  awaitEarlierKernels();
  // No sum of an unused row is stored, so it may hold anything.
  if (job.routing.sizes && token >= job.rowsEnd(token / job.tokens, p.m)) return;
  const int64_t source = job.routing.sourceOf(token);
  const int slabs = slabsOf(p.shape), warps = blockDim.x / kWarpSize, warp = warpId();
  constexpr int kAtOnce = Plain ? 4 : 1;
  FetchedActivations fetched[kAtOnce];
  // Calls visit(activations, slab) for each of the warp's slabs.
  const auto forSlabs = [&](bool fetch, auto visit) {
#pragma unroll 1
    for (int first = warp; first < slabs; first += kAtOnce * warps) {
#pragma unroll
      for (int i = 0; i < kAtOnce && fetch; ++i) {
        fetched[i] = {};
        fetched[i].template fetch<Plain>(p, source, first + i * warps);
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (first + i * warps < slabs) visit(LaneActivations(fetched[i]), first + i * warps);
      }
    }
  };
  float largest = 0;
  forSlabs(true, [&](const LaneActivations& x, int) { largest = fmaxf(largest, x.largest()); });
  if (laneId() == 0) largestOfWarp[warp] = largest;
  __syncthreads();
  const int bits = laneId() < warps ? __float_as_int(largestOfWarp[laneId()]) : 0;
  const PowerOfTwo scale(__int_as_float(__reduce_max_sync(kAllLanes, bits)), kActivationTop);
  if (threadIdx.x == 0) job.unscales[token] = scale.inverse();

  const int within = token % job.tokens;
  const int stepBytes = stageBytes(job.tokens) / kStageSteps;
  // A short row is still in registers.
  forSlabs(slabs > kAtOnce * warps, [&](const LaneActivations& x, int slab) {
    const LaneActivations::Narrow narrow = x.narrow(scale.value());
    if (p.plan.cublasLt || p.plan.hopper) {
      reinterpret_cast<uint4*>(job.x)[(token * slabs + slab) * kWarpSize + laneId()] =
          narrow.halves;
      return;
    }
    // The token's line of a core matrix, in the lane's half of a step.
    std::byte* const line = job.x + (token / job.tokens * slabs + slab) * stageBytes(job.tokens) +
                            within / 8 * 256 + laneId() % 2 * 128 + within % 8 * 16;
    *reinterpret_cast<uint4*>(line + laneId() / 2 * stepBytes) = narrow.halves;
    if (laneId() % 4 < 2) {
      reinterpret_cast<__half*>(line + (kStageSteps - 1) * stepBytes)[laneId() / 4] = narrow.sum;
    }
  });
}

// A thread to each four outputs. The order of the sum is fixed.
__global__ void __launch_bounds__(kSumThreads)
    sumSplits(const __grid_constant__ LinearParams p, const __grid_constant__ GemmJob job) {
  const unsigned across = ceilDiv(job.pitch, kSumRows);
  const int64_t token = blockIdx.x / across, row = blockIdx.x % across * kSumRows + threadIdx.x * 4;
  const int64_t index = token * job.pitch + row;
  admitNextKernel();
  awaitEarlierKernels();
  if (row >= p.shape.n) return;
  const float unscale = job.unscales ? job.unscales[token] : 1;
  const float4 rest =
      p.residual.data ? MatrixView(p.residual).four(token, row, p.shape.n) : float4{};
  const float4 ofRows = job.rowUnscales ? *reinterpret_cast<const float4*>(job.rowUnscales + row)
                                        : float4{1, 1, 1, 1};
  float sums[4] = {};
#pragma unroll 8
  for (int split = 0; split < job.splits; ++split) {
    const float4 part = *reinterpret_cast<const float4*>(
        job.parts + split * job.tokenTiles * job.tokens * job.pitch + index);
    sums[0] += part.x, sums[1] += part.y, sums[2] += part.z, sums[3] += part.w;
  }
  const float outputs[4] = {
      sums[0] * ofRows.x * unscale + rest.x, sums[1] * ofRows.y * unscale + rest.y,
      sums[2] * ofRows.z * unscale + rest.z, sums[3] * ofRows.w * unscale + rest.w};
  storeFourAs(p.out, p.dtype, token * p.outPitch + row, outputs, p.shape.n - row);
}

}  // namespace

bool isNarrow(const LinearParams& p) {
  return isPlain(p) && p.x.dtype == Dtype::Float16 && p.x.rowStride >= p.shape.k;
}

void narrowActivations(const Context& context, const LinearParams& p, const GemmJob& job) {
  // Few tokens are done soonest with many warps each.
  const int64_t rows = job.tokenTiles * job.tokens;
  const int warps =
      std::min(slabsOf(p.shape), rows > context.facts.multiprocessors ? 8 : kMostWarps);
  withFlag(isPlain(p), [&]<bool Plain>() {
    launch<narrowRows<Plain>>(context, {rows, warps * kWarpSize}, p, job);
  });
}

void sumParts(const Context& context, const LinearParams& p, const GemmJob& job) {
  launch<sumSplits>(context, {p.m * ceilDiv(job.pitch, kSumRows), kSumThreads}, p, job);
}

}  // namespace batchlin::cuda
