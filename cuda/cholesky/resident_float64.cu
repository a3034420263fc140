// Cholesky of a float64 matrix whose triangle fits shared memory: a thread block to each matrix,
// and one launch.
#include "cuda/cholesky/routes.h"
#include "cuda/cholesky/squares.cuh"
#include "cuda/common/launch.cuh"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

constexpr int kMostOrder = 256, kMostThreads = kMostOrder / kMmaRows * kWarpSize;
// Calls visit(pair, row, column) for the lane's pairs of a strip, in the order of its columns.
template <class Visit>
__device__ __forceinline__ void forOwnPairs(Square* squares, int strip, Visit visit) {
  const StripSquares own(squares, strip);
  const int row = strip * kMmaRows + mmaRow();
#pragma unroll 1
  for (int c = 0, column = 2 * quadLane(); c < 2 * strip + 2; ++c, column += kSquareOrder) {
    if (c <= 2 * strip) visit(own.upper(c), row, column);
    visit(own.lower(c), row + kSquareOrder, column);
  }
}

__device__ __forceinline__ void fetchStrip(Square* squares, int strip, const BatchOf<double>& one) {
  const int n = one.n, down = one.upper ? 1 : n, across = one.upper ? n : 1;
  if (one.aligned() && !one.upper) {
    forOwnPairs(squares, strip, [&](Pair<double>& to, int row, int column) {
      copyAsyncPart<16>(&to, one.a + (row * n + column), column <= row && row < n ? 16 : 0);
    });
  } else {
    forOwnPairs(squares, strip, [&](Pair<double>& to, int row, int column) {
      const double* const from = one.a + (row * down + column * across);
      copyAsyncOrZero(&to.x, from, column <= row && row < n);
      copyAsyncOrZero(&to.y, from + across, column < row && row < n);
    });
  }
}

__global__ void __launch_bounds__(kMostThreads) choleskyBySquares(BatchOf<double> batch) {
  extern __shared__ __align__(128) std::byte memory[];
  __shared__ bool tiny[kMostThreads];  // See Limits in numerics.cuh.
  __shared__ int failed;
  constexpr double kTinyScale = Limits<double>::kTinyScale;
  const BatchOf<double> one = batch.slice(blockIdx.x, 1);
  Square* const squares = reinterpret_cast<Square*>(memory);
  const int n = one.n, own = threadIdx.x, strip = warpId();
  if (own == 0) failed = n;
  awaitEarlierKernels();
  fetchStrip(squares, strip, one);
  tiny[own] = own < n && isTiny(one.a[own * n + own]);
  const bool anyTiny = __syncthreads_or(tiny[own]);
  awaitCopies();
  if (anyTiny) {
    const auto scaleOf = [&](int line) { return tiny[line] ? kTinyScale : 1; };
    forOwnPairs(squares, strip, [&](Pair<double>& x, int row, int column) {
      x = {x.x * scaleOf(row) * scaleOf(column), x.y * scaleOf(row) * scaleOf(column + 1)};
    });
  }

  WideStrip work(squares, strip, n);
  const Window<double> target{one.factor, one.upper ? 1 : n, one.upper ? n : 1, n, n};
  work.factor(target, [](int) {});
  const int first = work.writeRest(target);
  if (first < n && laneId() == 0) atomicMin(&failed, first);
  __syncthreads();
  if (own == 0) *one.info = failed < n ? failed + 1 : 0;
  if (failed == n && !anyTiny) return;
#pragma unroll 1
  for (int i = own; i < n * n; i += blockDim.x) {
    const double scale = tiny[one.upper ? i % n : i / n] ? 1 / kTinyScale : 1;
    one.factor[i] = failed < n ? quietNaN() : one.factor[i] * scale;
  }
}

}  // namespace

void factorResident(const Context& context, const BatchOf<double>& batch) {
  requirePlan(batch.n <= kMostOrder, "the matrix does not fit shared memory");
  const LaunchShape shape{batch.count, kWarpSize * ceilDiv(batch.n, kMmaRows),
                          squaresFor(batch.n) * sizeof(Square)};
  launch<choleskyBySquares>(context, shape, batch);
}

}  // namespace batchlin::cuda
