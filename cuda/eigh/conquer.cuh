// Divide and conquer on chip: a crew of threads solves a tridiagonal matrix, a thread to each
// eigenpair. The matrix is torn down to single entries, and all merges of a level run at once.
#pragma once

#include "cuda/common/geometry.h"
#include "cuda/eigh/secular.cuh"

namespace batchlin::cuda::eigen {

// The threads of one matrix of at most `Most` rows: part of a warp, a warp, or a whole block.
template <int Most>
struct Crew {
  static constexpr bool kIsBlock = Most > kWarpSize;

  __host__ __device__ static int sizeFor(int n) {
    return kIsBlock ? ceilDiv(n, kWarpSize) * kWarpSize : Most;
  }
  __device__ static int size() { return kIsBlock ? blockDim.x : Most; }
  __device__ static int thread() { return kIsBlock ? threadIdx.x : threadIdx.x % Most; }
  __device__ static int inBlock() { return kIsBlock ? 0 : threadIdx.x / Most; }

  __device__ static void sync() {
    if constexpr (kIsBlock) {
      __syncthreads();
    } else {
      __syncwarp();
    }
  }

  // Also a barrier. `room` is as for foldBlock.
  template <class T, class Join = Plus>
  __device__ static T fold(T x, T* room, Join join = {}) {
    if constexpr (kIsBlock) {
      return foldBlock<Most / kWarpSize>(x, room, join);
    } else {
      __syncwarp();
      return foldLanes<Most>(x, join);
    }
  }
};

// A crew's shared memory. Each array has an entry for each thread.
template <class T>
struct CrewMemory {
  static constexpr int kArrays = 10;

  // Whole runs of 16, and a word more, which keeps threads' own lines in different banks.
  __host__ __device__ static int pitchFor(int n) { return ceilDiv(n, 16) * 16 + Word<T>::kSize; }
  __host__ __device__ static int elementsFor(int threads, int lines, int n) {
    return kArrays * threads + lines * pitchFor(n);
  }

  __device__ CrewMemory(T* first, int threads, int n)
      : rows(reinterpret_cast<Row<T>*>(first)),
        poles(reinterpret_cast<Pole<T>*>(first + 4 * threads)),
        roots(reinterpret_cast<Root<T>*>(first + 6 * threads)),
        beside(first + 8 * threads),
        spare(first + 9 * threads),
        lines(first + kArrays * threads),
        pitch(pitchFor(n)) {}

  Row<T>* rows;
  Pole<T>* poles;
  Root<T>* roots;
  T* beside;
  T* spare;
  T* lines;  // Line j is the vector of eigenpair j, from the first row of its part on.
  int pitch;
};

// Multiplies the two parts' vectors by a thread's column, `Run` rows of each at a time. The first
// part is never the shorter, so the second's new rows land on nothing that is still to be read.
template <int Run, class Threads, class T>
__device__ __forceinline__ void mergeVectors(const CrewMemory<T>& memory, int begin, int longest,
                                             const MergeEntry<T>& entry, const Column<T>& column,
                                             bool merges) {
  constexpr int kWord = Word<T>::kSize;
  T* const own = memory.lines + (begin + entry.index) * memory.pitch;
  for (int top = 0; top < longest; top += Run) {
    T sums[2][Run] = {};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int from = half * entry.left, to = half ? entry.size : entry.left;
      if (!merges || top >= to - from) continue;
#pragma unroll 2
      for (int i = from; i < to; ++i) {
        const T x = column(memory.rows[begin + i], i);
#pragma unroll
        for (int r = 0; r < Run; r += kWord) {
          const Word<T> old = wordAt(memory.lines + (begin + i) * memory.pitch + top + r);
#pragma unroll
          for (int e = 0; e < kWord; ++e) sums[half][r + e] = fma(old.v[e], x, sums[half][r + e]);
        }
      }
    }
    Threads::sync();
#pragma unroll
    for (int r = 0; r < Run; ++r) {
      if (merges && top + r < entry.left) own[top + r] = sums[0][r] * column.scale();
      if (merges && top + r < entry.size - entry.left) {
        own[entry.left + top + r] = sums[1][r] * column.scale();
      }
    }
    Threads::sync();
  }
}

// Thread j brings diagonal entry j less the magnitudes of its two neighbours, and has put the entry
// beside it in memory. It gets an eigenpair, in no order, whose vector is left in line j.
template <int Most, class T>
__device__ __forceinline__ Eigenpair<T> conquer(const CrewMemory<T>& memory, int n, T torn,
                                                bool vectors, int32_t* fault) {
  using Threads = Crew<Most>;
  constexpr int kShortRun = 4, kRun = Most <= 16 ? 8 : 16;
  constexpr int kLongRun = Most >= 64 && sizeof(T) == 4 ? 32 : kRun;
  const int j = Threads::thread();
  Eigenpair<T> pair{torn, 1, 1};
  if (vectors && j < n) memory.lines[j * memory.pitch] = 1;
  Threads::sync();
#pragma unroll 1
  for (int depth = 31 - __clz(n - 1); depth >= 0; --depth) {
    int begin = 0, size = n;
    for (int level = 0; level < depth; ++level) {
      const int left = (size + 1) / 2;
      if (j < begin + left) {
        size = left;
      } else {
        begin += left, size -= left;
      }
    }
    const bool merges = j < n && size > 1;
    // A thread that sits out is alone in a part of its own, where it changes nothing.
    if (!merges) begin = j, size = 1;
    const int left = (size + 1) / 2;
    const MergeEntry<T> entry{j - begin, left, size, merges ? memory.beside[begin + left - 1] : 0};
    memory.poles[j] = entry.poleOf(pair);
    Threads::sync();
    const Solved<T> solved = solveEntry(memory.poles + begin, entry, pair, fault);
    memory.roots[j] = solved.root;
    Threads::sync();
    memory.rows[j] = rowOf(memory.poles + begin, memory.roots + begin, entry, pair, solved);
    Threads::sync();
    const Column<T> column(memory.rows + begin, entry, solved.root);
    if (merges) pair = column.pair();
    if (!vectors) continue;
    const int longest = ((n - 1) >> (depth + 1)) + 1;
    if (longest <= kShortRun) {
      mergeVectors<kShortRun, Threads>(memory, begin, longest, entry, column, merges);
    } else if (kRun < kLongRun && longest <= kRun) {
      mergeVectors<kRun, Threads>(memory, begin, longest, entry, column, merges);
    } else {
      mergeVectors<kLongRun, Threads>(memory, begin, longest, entry, column, merges);
    }
  }
  return pair;
}

}  // namespace batchlin::cuda::eigen
