// Sorts the choices by expert before the products, and sums each token's results after them.
#include "cuda/common/launch.cuh"
#include "cuda/common/operand.cuh"
#include "cuda/experts/steps.h"

namespace batchlin::cuda {
namespace {

constexpr int kSortThreads = 1024;
constexpr int kSumThreads = 128;

__device__ bool isExpert(const ExpertsParams& p, int32_t id) { return id >= 0 && id < p.experts; }

// A counting sort, by one thread block.
__global__ void __launch_bounds__(kSortThreads)
    sortChoices(const __grid_constant__ ExpertsParams p, Grouping g) {
  __shared__ int counts[kMostExperts], firstTiles[kMostExperts];
  const int choices = static_cast<int>(p.tokens) * p.topK;
  const auto forAll = [](int count, auto visit) {
    for (int i = threadIdx.x; i < count; i += kSortThreads) visit(i);
    __syncthreads();
  };
  admitNextKernel();
  awaitEarlierKernels();
  forAll(static_cast<int>(g.tiles), [&](int tile) { g.experts[tile] = -1, g.sizes[tile] = 0; });
  forAll(p.experts, [&](int expert) { counts[expert] = 0; });
  forAll(choices, [&](int choice) {
    if (isExpert(p, p.ids[choice])) g.rows[choice] = atomicAdd(counts + p.ids[choice], 1);
  });

  const bool scans = warpId() == 0;
  for (int first = 0, passed = 0; scans && first < p.experts; first += kWarpSize) {
    const int expert = first + laneId();
    const int own = expert < p.experts ? ceilDiv(counts[expert], g.tileRows) : 0;
    int end = own;
    for (int apart = 1; apart < kWarpSize; apart *= 2) {
      const int before = __shfl_up_sync(kAllLanes, end, apart);
      if (laneId() >= apart) end += before;
    }
    firstTiles[expert] = passed + end - own;
    passed += __shfl_sync(kAllLanes, end, kWarpSize - 1);
  }
  __syncthreads();

  forAll(choices, [&](int choice) {
    const int expert = p.ids[choice];
    if (!isExpert(p, expert)) return;
    const int place = g.rows[choice], row = firstTiles[expert] * g.tileRows + place;
    g.rows[choice] = row;
    g.sources[row] = choice / p.topK;
    if (place % g.tileRows != 0) return;
    g.experts[row / g.tileRows] = expert;
    g.sizes[row / g.tileRows] = min(counts[expert] - place, g.tileRows);
  });
}

// A thread to each four outputs. Lane i of each warp looks up the token's choice i.
__global__ void __launch_bounds__(kSumThreads)
    sumChoices(const __grid_constant__ ExpertsParams p, const float* results, int64_t pitch,
               const int32_t* rows) {
  const unsigned across = ceilDiv(pitch, 4 * kSumThreads);
  const int64_t token = blockIdx.x / across;
  const int64_t column = (blockIdx.x % across * kSumThreads + threadIdx.x) * 4;
  const int64_t choice = token * p.topK + min(laneId(), p.topK - 1);
  admitNextKernel();
  awaitEarlierKernels();
  const int32_t id = p.ids[choice];
  float weight = p.weights[choice];
  float sums[4] = {};
  if (__all_sync(kAllLanes, isExpert(p, id))) {
    const int64_t ownRow = rows ? rows[choice] : choice;
    if (p.expertScale) weight *= p.expertScale[id];
#pragma unroll 8
    for (int i = 0; i < p.topK; ++i) {
      const int64_t row = __shfl_sync(kAllLanes, ownRow, i);
      const float4 y =
          *reinterpret_cast<const float4*>(results + row * pitch + min(column, pitch - 4));
      const float w = __shfl_sync(kAllLanes, weight, i);
      sums[0] = fmaf(w, y.x, sums[0]), sums[1] = fmaf(w, y.y, sums[1]);
      sums[2] = fmaf(w, y.z, sums[2]), sums[3] = fmaf(w, y.w, sums[3]);
    }
  } else {
    for (float& sum : sums) sum = quietNaN();
    if (column == 0) *p.fault = 1;
  }
  if (column >= p.outputs) return;
  if (p.residual.data) {
    const float4 rest = MatrixView(p.residual).four(token, column, p.outputs);
    sums[0] += rest.x, sums[1] += rest.y, sums[2] += rest.z, sums[3] += rest.w;
  }
  storeFourAs(p.out, p.dtype, token * p.outputs + column, sums, p.outputs - column);
}

}  // namespace

void groupChoices(const Context& context, const ExpertsParams& params, const Grouping& grouping) {
  launch<sortChoices>(context, {1, kSortThreads}, params, grouping);
}

void combineChoices(const Context& context, const ExpertsParams& params, const float* results,
                    int64_t pitch, const int32_t* rows) {
  launch<sumChoices>(context, {params.tokens * ceilDiv(pitch, 4 * kSumThreads), kSumThreads},
                     params, results, pitch, rows);
}

}  // namespace batchlin::cuda
