// Kernels that do one thing to each entry of a batch of matrices.
#pragma once

#include <algorithm>

#include "cuda/common/launch.cuh"
#include "cuda/svd/numbers.cuh"
#include "native/core/qr_job.h"

namespace batchlin::cuda::singular {

constexpr int kEntryThreads = 256;

struct Extent {
  int64_t batch, rows, columns;

  __host__ __device__ int64_t entries() const { return batch * rows * columns; }
};

struct Entry {
  int64_t member, row, column;
};

template <class T>
__device__ __forceinline__ T& at(const MatrixBatch<T>& x, const Entry& entry) {
  return x.at[entry.member * x.member + entry.row * x.row + entry.column * x.column];
}

__host__ __device__ inline Entry entryAt(const Extent& extent, int64_t index) {
  const int64_t line = index / extent.columns, member = line / extent.rows;
  return {member, line - member * extent.rows, index - line * extent.columns};
}

// A thread divides once, and then moves by `step`, which is the grid's size.
template <class Act>
__global__ void __launch_bounds__(kEntryThreads)
    visitEntries(const Extent extent, const Entry step, const __grid_constant__ Act act) {
  Entry entry = entryAt(extent, int64_t{blockIdx.x} * kEntryThreads + threadIdx.x);
  awaitEarlierKernels();
#pragma unroll 1
  while (entry.member < extent.batch) {
    act(entry);
    entry.column += step.column, entry.row += step.row, entry.member += step.member;
    if (entry.column >= extent.columns) entry.column -= extent.columns, ++entry.row;
    if (entry.row >= extent.rows) entry.row -= extent.rows, ++entry.member;
  }
}

// Calls act(entry) for each, with neighbouring columns in neighbouring threads.
template <class Act>
void forEntries(const Context& context, const Extent& extent, const Act& act) {
  constexpr int kBlocksPerMultiprocessor = 16;
  if (extent.entries() == 0) return;
  const int64_t blocks =
      std::min<int64_t>(ceilDiv(extent.entries(), kEntryThreads),
                        kBlocksPerMultiprocessor * context.facts.multiprocessors);
  launch<visitEntries<Act>>(context, {blocks, kEntryThreads}, extent,
                            entryAt(extent, blocks * kEntryThreads), act);
}

// Few of the threads that share a key find it lower than their own.
__device__ __forceinline__ void raiseKey(int* key, int own) {
  if (own > *static_cast<volatile int*>(key)) atomicMax(key, own);
}

}  // namespace batchlin::cuda::singular
