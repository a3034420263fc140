// One thread block scales a matrix. That is slow, but no ordinary matrix needs it.
#include "cuda/cholesky/wide_ends.h"

#include "cuda/cholesky/numerics.cuh"
#include "cuda/cholesky/tile_job.h"
#include "cuda/common/launch.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 256, kRowsOfBlock = 4 * kThreads;

// Calls visit(index, row, column) for the triangle, by the rows and columns of its lower form.
template <class T, class Visit>
__device__ void forTriangle(const BatchOf<T>& one, Visit visit) {
  for (int line = warpId(); line < one.n; line += kThreads / kWarpSize) {
    for (int at = one.triangleBegin(line) + laneId(); at < one.triangleEnd(line); at += kWarpSize) {
      visit(int64_t{line} * one.n + at, max(line, at), min(line, at));
    }
  }
}

// The blocks of a team count themselves in `word`, and above that those that found a tiny row. The
// last leaves there whether any did, and it alone is told so.
__device__ bool isLastAndAnyFound(int* word, int team, bool found) {
  constexpr int kFound = 1 << 16;
  bool result = false;
  if (threadIdx.x == 0) {
    __threadfence();
    const int own = 1 + found * kFound, all = atomicAdd(word, own) + own;
    if (all % kFound == team) *word = result = all >= kFound;
    __threadfence();
  }
  return __syncthreads_or(result);
}

// A long diagonal has each entry on a page of its own, so a team of blocks reads it.
template <class T>
__global__ void __launch_bounds__(kThreads)
    scaleTinyRows(BatchOf<T> batch, WideVerdicts verdicts, int team) {
  admitNextKernel();
  awaitEarlierKernels();
  const int64_t matrix = blockIdx.x / team;
  const BatchOf<T> one = batch.slice(matrix, 1);
  bool* const marks = verdicts.scaledRows + matrix * one.n;
  const int64_t first = blockIdx.x % team * kRowsOfBlock + threadIdx.x;
  T diagonal[kRowsOfBlock / kThreads];
#pragma unroll
  for (int i = 0; i < kRowsOfBlock; i += kThreads) {
    diagonal[i / kThreads] = first + i < one.n ? one.a[(first + i) * (one.n + 1)] : 1;
  }
  bool any = false;
#pragma unroll
  for (int i = 0; i < kRowsOfBlock; i += kThreads) {
    if (first + i < one.n) any |= marks[first + i] = isTiny(diagonal[i / kThreads]);
  }
  any = __syncthreads_or(any);
  if ((team == 1 && !any) || !isLastAndAnyFound(verdicts.scaled + matrix, team, any)) return;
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
  const int team = ceilDiv(batch.n, kRowsOfBlock);
  launch<scaleTinyRows<T>>(context, {batch.count * team, kThreads}, batch, verdicts, team);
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
