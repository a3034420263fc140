// LU for n <= 128, or in float64 n <= 64, and its solve or determinant: a thread block takes a
// matrix, and a thread a row (eliminate.cuh). Bound by instructions.
#include "cuda/common/launch.cuh"
#include "cuda/lu/factored.cuh"
#include "cuda/lu/teams.cuh"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

// Each warp moves the rows that its threads hold.
template <int Width, class Visit>
__device__ __forceinline__ void forOwnRows(int n, Visit visit) {
  const int top = warpId() * kWarpSize;
#pragma unroll 4
  for (int row = top; row < min(top + kWarpSize, n); ++row) {
#pragma unroll
    for (int left = 0; left < Width; left += kWarpSize) {
      if (left + laneId() < n) visit(row, left + laneId());
    }
  }
}

template <class T, int Width>
__global__ void __launch_bounds__(Width) factorByBlocks(const __grid_constant__ LuParams p) {
  extern __shared__ float4 words[];
  __shared__ Claim claims[2][kWarpSize];
  __shared__ int order[Width], failures[Width / kWarpSize];
  const int n = static_cast<int>(p.n), own = threadIdx.x, pitch = RowShape<T, Width>::pitchFor(n);
  const int warp = warpId(), warps = blockDim.x / kWarpSize;
  const int64_t member = blockIdx.x;
  T* const lines = reinterpret_cast<T*>(words);
  T* const line = lines + own * pitch;
  awaitEarlierKernels();

  const T* const a = static_cast<const T*>(p.a) + member * n * n;
  forOwnRows<Width>(n, [&](int row, int column) {
    copyAsyncOne(lines + row * pitch + column, a + row * n + column);
  });
  T scale = p.scales ? static_cast<const T*>(p.scales)[member] : 1;
  awaitCopies();
  if (p.goal != LuGoal::Factor && !__syncthreads_or(own < n && hasSolidEntry(line, n))) {
    scale = kFaintMatrixScale<T>;
  }

  BlockTeam<T> team{claims, lines, pitch, warp, warps};
  const auto done = eliminate<T, Width, 1>({line, own, own, pitch, own < n}, n, scale, team);
  const int failure = __ffs(__ballot_sync(kAllLanes, failsAsPivot(done.pivot)));
  if (laneId() == 0) failures[warp] = failure ? warp * kWarpSize + failure : 0;
  order[done.places[0]] = own;
  const int exchanges = __syncthreads_count(done.exchanged);
  int info = 0;
  for (int w = 0; w < warps && info == 0; ++w) info = failures[w];
  if (p.info && own == 0) p.info[member] = info;

  const Factored<T, kWarpSize> factored{lines, order, pitch, n, laneId()};
  if (p.goal == LuGoal::Factor) {
    T* const factor = static_cast<T*>(p.factor) + member * n * n;
    forOwnRows<Width>(
        n, [&](int row, int column) { factor[row * n + column] = factored.row(row)[column]; });
    if (own < n) p.permutation[member * n + own] = order[own];
    if (p.exchanges && own == 0) p.exchanges[member] = exchanges;
  } else if (p.goal == LuGoal::Solve) {
    const T sideScale = info == 0 ? scale : T{quietNaN()};
    const T* const b = static_cast<const T*>(p.b) + member * p.bStride;
    T* const x = static_cast<T*>(p.x) + member * n * p.k;
#pragma unroll 1
    for (int64_t c = warp; c < p.k; c += warps) {
      factored.template solveAcrossLanes<Width / kWarpSize>(
          [&](int row) { return sideScale * b[row * p.k + c]; },
          [&](int row, T unknown) { x[row * p.k + c] = unknown; });
    }
  } else if (warp == 0) {
    Determinant product = factored.productOfPivots() * Determinant::start(exchanges, scale, n);
    if (own == 0) product.store(p.determinants, member);
  }
}

template <class T, int Width>
void launchFor(const Context& context, const LuParams& p) {
  const int n = static_cast<int>(p.n);
  launch<factorByBlocks<T, Width>>(
      context,
      {p.batch, ceilDiv(n, kWarpSize) * kWarpSize, n * RowShape<T, Width>::pitchFor(n) * sizeof(T)},
      p);
}

}  // namespace

void luByBlocks(const Context& context, const LuParams& p) {
  requirePlan(p.goal != LuGoal::Invert, "route 'block' has no fused inverse");
  withFloatType(p.dtype, [&]<class T>() {
    constexpr int kLargest = 512 / sizeof(T);
    requirePlan(p.n <= kLargest, "route 'block' takes n up to 128, and in float64 up to 64");
    if (p.n <= 64) return launchFor<T, 64>(context, p);
    launchFor<T, kLargest>(context, p);
  });
}

}  // namespace batchlin::cuda
