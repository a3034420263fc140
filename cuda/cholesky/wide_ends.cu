// A thread block to each matrix. Scaling is slow that way, but no ordinary matrix needs it.
#include "cuda/cholesky/wide_ends.h"

#include "cuda/cholesky/numerics.cuh"
#include "cuda/cholesky/tile_job.h"
#include "cuda/common/launch.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 256;

// Calls visit(index, row, column) for the triangle, by the rows and columns of its lower form.
template <class T, class Visit>
__device__ void forTriangle(const BatchOf<T>& one, Visit visit) {
  for (int line = warpId(); line < one.n; line += kThreads / kWarpSize) {
    for (int at = one.triangleBegin(line) + laneId(); at < one.triangleEnd(line); at += kWarpSize) {
      visit(int64_t{line} * one.n + at, max(line, at), min(line, at));
    }
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads) scaleTinyRows(BatchOf<T> batch, WideVerdicts verdicts) {
  admitNextKernel();
  awaitEarlierKernels();
  const BatchOf<T> one = batch.slice(blockIdx.x, 1);
  bool* const marks = verdicts.scaledRows + int64_t{blockIdx.x} * one.n;
  bool any = false;
#pragma unroll 8
  for (int64_t row = threadIdx.x; row < one.n; row += kThreads) {
    any |= isTiny(one.a[row * one.n + row]);
  }
  if (!__syncthreads_or(any)) return;
  if (threadIdx.x == 0) verdicts.scaled[blockIdx.x] = 1;
  for (int64_t row = threadIdx.x; row < one.n; row += kThreads) {
    marks[row] = isTiny(one.a[row * one.n + row]);
  }
  __syncthreads();
  forTriangle(one, [&](int64_t index, int row, int column) {
    one.factor[index] = one.a[index] * (marks[row] ? Limits<T>::kTinyScale : 1) *
                        (marks[column] ? Limits<T>::kTinyScale : 1);
  });
}

template <class T>
__global__ void __launch_bounds__(kThreads) undoScaling(BatchOf<T> batch, WideVerdicts verdicts) {
  admitNextKernel();
  awaitEarlierKernels();
  if (!verdicts.scaled[blockIdx.x]) return;
  const BatchOf<T> one = batch.slice(blockIdx.x, 1);
  const bool* const marks = verdicts.scaledRows + int64_t{blockIdx.x} * one.n;
  forTriangle(one, [&](int64_t index, int row, int) {
    if (marks[row]) one.factor[index] *= 1 / Limits<T>::kTinyScale;
  });
}

}  // namespace

template <class T>
void prepareWide(const Context& context, const BatchOf<T>& batch, const WideVerdicts& verdicts) {
  launch<scaleTinyRows<T>>(context, {batch.count, kThreads}, batch, verdicts);
}

template <class T>
void finishWide(const Context& context, const BatchOf<T>& batch, const WideVerdicts& verdicts) {
  launch<undoScaling<T>>(context, {batch.count, kThreads}, batch, verdicts);
  finishTiles(context, batch, verdicts.failure);
}

template void prepareWide(const Context&, const BatchOf<float>&, const WideVerdicts&);
template void prepareWide(const Context&, const BatchOf<double>&, const WideVerdicts&);
template void finishWide(const Context&, const BatchOf<float>&, const WideVerdicts&);
template void finishWide(const Context&, const BatchOf<double>&, const WideVerdicts&);

}  // namespace batchlin::cuda
