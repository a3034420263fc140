// The short kernels before and after the tensor-core product of linear.
#include <algorithm>

#include "cuda/common/launch.cuh"
#include "cuda/linear/activations.cuh"
#include "cuda/linear/gemm_job.h"

namespace batchlin::cuda {
namespace {

constexpr int kMostWarps = 32;
constexpr int kFinishThreads = 256;
constexpr int kFinishRows = 4 * kFinishThreads;

// A thread block to each token, also those that pad the last tile.
template <bool Plain>
__global__ void __launch_bounds__(kMostWarps* kWarpSize)
    narrowRows(const __grid_constant__ LinearParams p, const __grid_constant__ GemmJob job) {
  __shared__ float largestOfWarp[kMostWarps];
  const int64_t token = blockIdx.x;
  const int slabs = slabsOf(p.shape), warps = blockDim.x / kWarpSize, warp = warpId();
  constexpr int kAtOnce = Plain ? 2 : 1;
  FetchedActivations fetched[kAtOnce];
  // Calls visit(activations, slab) for each of the warp's slabs.
  const auto forSlabs = [&](bool fetch, auto visit) {
#pragma unroll 1
    for (int first = warp; first < slabs; first += kAtOnce * warps) {
#pragma unroll
      for (int i = 0; i < kAtOnce && fetch; ++i) {
        fetched[i] = {};
        fetched[i].template fetch<Plain>(p, token, first + i * warps);
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (first + i * warps < slabs) visit(LaneActivations(fetched[i]), first + i * warps);
      }
    }
  };
  admitNextKernel();
  awaitEarlierKernels();
  for (int64_t i = token * blockDim.x + threadIdx.x; i < job.arrivalCount;
       i += int64_t{gridDim.x} * blockDim.x) {
    job.arrivals[i] = 0;
  }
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
    if (p.plan.cublasLt) {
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

// A thread to each four outputs.
__global__ void __launch_bounds__(kFinishThreads)
    unscaleProduct(const __grid_constant__ LinearParams p, const float* product, int64_t pitch,
                   const float* tokenUnscales, const float* rowUnscales) {
  const unsigned across = ceilDiv(pitch, kFinishRows);
  const int64_t token = blockIdx.x / across,
                row = blockIdx.x % across * kFinishRows + threadIdx.x * 4;
  admitNextKernel();
  awaitEarlierKernels();
  if (row >= p.shape.n) return;
  const float4 x = *reinterpret_cast<const float4*>(product + token * pitch + row);
  const float4 ofRows = *reinterpret_cast<const float4*>(rowUnscales + row);
  const float ofToken = tokenUnscales[token];
  const float4 rest =
      p.residual.data ? MatrixView(p.residual).four(token, row, p.shape.n) : float4{};
  const float outputs[4] = {x.x * ofRows.x * ofToken + rest.x, x.y * ofRows.y * ofToken + rest.y,
                            x.z * ofRows.z * ofToken + rest.z, x.w * ofRows.w * ofToken + rest.w};
  storeFourAs(p.out, p.dtype, token * p.outPitch + row, outputs, p.shape.n - row);
}

}  // namespace

void narrowActivations(const Context& context, const LinearParams& p, const GemmJob& job) {
  // Few tokens are done soonest with many warps each.
  const int64_t rows = job.tokenTiles * job.tokens;
  const int warps =
      std::min(slabsOf(p.shape), rows > context.facts.multiprocessors ? 8 : kMostWarps);
  withFlag(isPlain(p), [&]<bool Plain>() {
    launch<narrowRows<Plain>>(context, {rows, warps * kWarpSize}, p, job);
  });
}

void finishPromoted(const Context& context, const LinearParams& p, const GemmJob& job,
                    const float* product, int64_t pitch, const float* rowUnscales) {
  launch<unscaleProduct>(context, {p.m * ceilDiv(pitch, kFinishRows), kFinishThreads}, p, product,
                         pitch, static_cast<const float*>(job.unscales), rowUnscales);
}

}  // namespace batchlin::cuda
