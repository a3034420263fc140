// One thread block scales a matrix. That is slow, but no ordinary matrix needs it.
#include "cuda/cholesky/wide_ends.h"

#include "cuda/cholesky/numerics.cuh"
#include "cuda/cholesky/tile_job.h"
#include "cuda/common/launch.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 256, kRowsAtOnce = 4 * kThreads;

// Calls visit(index, row, column) for the triangle, by the rows and columns of its lower form.
template <class T, class Visit>
__device__ void forTriangle(const BatchOf<T>& one, Visit visit) {
  for (int line = warpId(); line < one.n; line += kThreads / kWarpSize) {
    for (int at = one.triangleBegin(line) + laneId(); at < one.triangleEnd(line); at += kWarpSize) {
      visit(int64_t{line} * one.n + at, max(line, at), min(line, at));
    }
  }
}

// The blocks of a team count themselves in `counter`, and above that those that found a tiny row.
// Gives the last of them whether any did, and the others -1.
__device__ int gatherFindings(unsigned* counter, unsigned team, bool found) {
  constexpr unsigned kFound = 1 << 16;
  __shared__ int result;
  if (threadIdx.x == 0) {
    __threadfence();
    const unsigned own = 1 + found * kFound, all = atomicAdd(counter, own) + own;
    result = all % kFound == team ? all >= kFound : -1;
    if (result >= 0) *counter = 0;
    __threadfence();
  }
  __syncthreads();
  return result;
}

// A long diagonal has each entry on a page of its own, so a team of blocks reads it.
template <class T>
__global__ void __launch_bounds__(kThreads)
    scaleTinyRows(BatchOf<T> batch, WideVerdicts verdicts, int team, unsigned* counters, int* flags,
                  int64_t flagCount) {
  admitNextKernel();
  awaitEarlierKernels();
  for (int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x; i < flagCount;
       i += int64_t{gridDim.x} * kThreads) {
    flags[i] = 0;
  }
  const int64_t matrix = blockIdx.x / team;
  const BatchOf<T> one = batch.slice(matrix, 1);
  bool* const marks = verdicts.scaledRows + matrix * one.n;
  bool any = false;
  for (int64_t row = blockIdx.x % team * kRowsAtOnce + threadIdx.x; row < one.n;
       row += team * kRowsAtOnce) {
    T diagonal[kRowsAtOnce / kThreads];
#pragma unroll
    for (int i = 0; i < kRowsAtOnce; i += kThreads) {
      diagonal[i / kThreads] = row + i < one.n ? one.a[(row + i) * (one.n + 1)] : 1;
    }
#pragma unroll
    for (int i = 0; i < kRowsAtOnce; i += kThreads) {
      if (row + i < one.n) any |= marks[row + i] = isTiny(diagonal[i / kThreads]);
    }
  }
  int found = __syncthreads_or(any) != 0;
  if (team > 1) found = gatherFindings(counters + matrix, team, found);
  if (found >= 0 && threadIdx.x == 0) verdicts.scaled[matrix] = found;
  if (found <= 0) return;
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
void prepareWide(const Context& context, const BatchOf<T>& batch, const WideVerdicts& verdicts,
                 std::span<int> flags) {
  const int team = batch.count <= kCounters ? ceilDiv(batch.n, kRowsAtOnce) : 1;
  launch<scaleTinyRows<T>>(context, {batch.count * team, kThreads}, batch, verdicts, team,
                           context.counters, flags.data(), static_cast<int64_t>(flags.size()));
}

template <class T>
void finishWide(const Context& context, const BatchOf<T>& batch, const WideVerdicts& verdicts) {
  launch<undoScaling<T>>(context, {batch.count, kThreads}, batch, verdicts);
  finishTiles(context, batch, verdicts.failure);
}

template void prepareWide(const Context&, const BatchOf<float>&, const WideVerdicts&,
                          std::span<int>);
template void prepareWide(const Context&, const BatchOf<double>&, const WideVerdicts&,
                          std::span<int>);
template void finishWide(const Context&, const BatchOf<float>&, const WideVerdicts&);
template void finishWide(const Context&, const BatchOf<double>&, const WideVerdicts&);

}  // namespace batchlin::cuda
