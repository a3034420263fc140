// Cholesky of a float64 matrix whose triangle fits shared memory: a thread block to each matrix,
// and one launch.
#include "cuda/cholesky/routes.h"
#include "cuda/cholesky/squares.cuh"
#include "cuda/common/divisor.h"
#include "cuda/common/launch.cuh"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

constexpr int kMostOrder = 256, kMostThreads = 2 * kMostOrder;

__device__ __forceinline__ void copyTriangle(const Squares& squares, const BatchOf<double>& one) {
  const int n = one.n, padded = ceilDiv(n, kSquareOrder) * kSquareOrder;
  const int warp = warpId(), warps = blockDim.x / kWarpSize;
  for (int line = warp; line < n; line += warps) {
    for (int at = one.triangleBegin(line) + laneId(); at < one.triangleEnd(line); at += kWarpSize) {
      copyAsyncOne(&squares.at(max(line, at), min(line, at)), one.a + (line * n + at));
    }
  }
  for (int row = n + warp; row < padded; row += warps) {
    for (int at = laneId(); at <= row; at += kWarpSize) squares.at(row, at) = at == row;
  }
  awaitCopies();
  __syncthreads();
}

// Calls scale(element, its column) for the thread's row.
template <class Scale>
__device__ __forceinline__ void forOwnRow(const Squares& squares, int n, Scale scale) {
  const int row = threadIdx.x;
#pragma unroll 1
  for (int column = 0; row < n && column <= row; ++column) scale(squares.at(row, column), column);
  __syncthreads();
}

__global__ void __launch_bounds__(kMostThreads)
    choleskyBySquares(BatchOf<double> batch, Divisor n) {
  extern __shared__ __align__(128) std::byte memory[];
  __shared__ bool tiny[kMostThreads];  // See Limits in numerics.cuh.
  __shared__ int failed;
  constexpr double kTinyScale = Limits<double>::kTinyScale;
  const BatchOf<double> one = batch.slice(blockIdx.x, 1);
  const Squares squares(reinterpret_cast<double*>(memory));
  const int own = threadIdx.x, warp = warpId(), bands = ceilDiv(one.n, kBandRows);
  awaitEarlierKernels();
  copyTriangle(squares, one);

  tiny[own] = own < one.n && isTiny(squares.at(own, own));
  const bool anyTiny = __syncthreads_or(tiny[own]);
  if (anyTiny) {
    forOwnRow(squares, one.n, [&](double& x, int column) {
      x = x * (tiny[own] ? kTinyScale : 1) * (tiny[column] ? kTinyScale : 1);
    });
  }
  const SquareFactorisation factorisation(squares, ceilDiv(one.n, kSquareOrder), bands);
  if (warp < bands) {
    const int first = factorisation.factorRows(warp, [](int, int, const SquareRow&, bool) {});
    if (own == bands * kBandRows - 1) failed = first, *one.info = first + 1;
  } else {
    factorisation.updateColumns(warp);
  }
  __syncthreads();
  if (anyTiny)
    forOwnRow(squares, one.n, [&](double& x, int) { x *= tiny[own] ? 1 / kTinyScale : 1; });

  const bool succeeded = failed < 0;
#pragma unroll 4
  for (int i = own; i < one.n * one.n; i += blockDim.x) {
    const auto [line, at] = n.divide(i);
    const int row = one.upper ? at : line, column = one.upper ? line : at;
    __stcs(one.factor + i, !succeeded ? quietNaN() : column <= row ? squares.at(row, column) : 0);
  }
}

}  // namespace

void factorResident(const Context& context, const BatchOf<double>& batch) {
  requirePlan(batch.n <= kMostOrder, "the matrix does not fit shared memory");
  const LaunchShape shape{batch.count, 2 * kBandRows * ceilDiv(batch.n, kBandRows),
                          Squares::elementsFor(batch.n) * sizeof(double)};
  launch<choleskyBySquares>(context, shape, batch, Divisor(batch.n));
}

}  // namespace batchlin::cuda
