// A panel of any height, for one thread block that waits for no other. It stays in global memory,
// and is read and written once for each column, a row to a warp.
#include "cuda/common/launch.cuh"
#include "cuda/lu/claim.cuh"
#include "cuda/lu/routes.h"

namespace batchlin::cuda {
namespace {

constexpr int kWarps = 32;
constexpr int kRowsAtOnce = 4;

template <class V>
__device__ __forceinline__ void exchange(V& x, V& y) {
  const V old = x;
  x = y;
  y = old;
}

template <class T>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    factorInMemory(const LuBatch<T> batch, int left) {
  __shared__ Claim claims[kWarps];
  const int64_t member = blockIdx.x;
  const int lane = laneId(), warp = warpId(), rows = batch.n - left;
  int32_t* const permutation = batch.permutation + member * batch.n + left;
  const auto element = [&](int row) -> T& { return *batch.at(member, left + row, left + lane); };
  awaitEarlierKernels();
  for (int row = threadIdx.x; row < rows && left == 0; row += blockDim.x) permutation[row] = row;

  // Lane j watches column j. The first warp also follows the moves of the top rows.
  Claim best;
  const auto watch = [&](T x, int row) {
    const Claim claim = Claim::of(x, row);
    if (claim.beats(best)) best = claim;
  };
  RowMove move{lane, lane};
  int failed = 0, exchanges = 0;
  for (int row = warp; row < rows; row += kWarps) watch(element(row), row);

  for (int step = 0; step < kNarrowWidth; ++step) {
    if (lane == step) claims[warp] = best;
    __syncthreads();
    const int chosen = strongest<T>(claims[lane]).tag;
    if (warp == 0) {
      exchange(element(step), element(chosen));
      if (lane == 0) exchange(permutation[step], permutation[chosen]);
      const unsigned displaced = __ballot_sync(kAllLanes, move.target == chosen);
      if (lane == step) move.source = displaced ? __ffs(displaced) - 1 : chosen;
      move.target = move.target == chosen ? step : move.target == step ? chosen : move.target;
    }
    __syncthreads();
    const T u = element(step), pivot = __shfl_sync(kAllLanes, u, step);
    if (failed == 0 && failsAsPivot(pivot)) failed = step + 1;
    exchanges += chosen != step;

    const PivotDivider<T> divide(pivot);
    best = {};
    for (int top = step + 1 + warp * kRowsAtOnce; top < rows; top += kWarps * kRowsAtOnce) {
      T x[kRowsAtOnce];
#pragma unroll
      for (int i = 0; i < kRowsAtOnce; ++i) x[i] = top + i < rows ? element(top + i) : 1;
#pragma unroll
      for (int i = 0; i < kRowsAtOnce; ++i) {
        const T multiplier = divide(__shfl_sync(kAllLanes, x[i], step));
        if (top + i >= rows || lane < step) continue;
        watch(element(top + i) = lane == step ? multiplier : fma(-multiplier, u, x[i]), top + i);
      }
    }
  }
  if (warp != 0) return;
  batch.moves[member * batch.n + left + lane] = {left + move.source, left + move.target};
  if (lane == 0) batch.report(member, left, failed, exchanges);
}

}  // namespace

template <class T>
void factorPanelInMemory(const Context& context, const LuBatch<T>& batch, int left) {
  launch<factorInMemory<T>>(context, {batch.batch, kWarps * kWarpSize}, batch, left);
}

template void factorPanelInMemory(const Context&, const LuBatch<float>&, int);
template void factorPanelInMemory(const Context&, const LuBatch<double>&, int);

}  // namespace batchlin::cuda
