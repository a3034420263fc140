// For kernels with a thread to each tiny matrix: a block's dense matrices pass through shared
// memory as one run, so that global memory is read and written in whole lines.
#pragma once

#include "cuda/common/divisor.h"

namespace batchlin::cuda {

constexpr int kStagedThreads = 64;

// A block's matrices of one size in shared memory, an odd pitch apart to spread them over the
// banks.
template <class T, int Threads = kStagedThreads>
struct Staged {
  T* shared;
  Divisor size;
  int matrices;

  __device__ T* own() const { return shared + threadIdx.x * (size.value() | 1); }

  // Calls move(the element in shared memory, its offset in global memory).
  template <class Move>
  __device__ __forceinline__ void forEach(Move move) const {
    const int64_t first = int64_t{blockIdx.x} * Threads * size.value();
    const int gap = 1 - size.value() % 2;
#pragma unroll 4
    for (int i = threadIdx.x; i < matrices * size.value(); i += Threads) {
      move(shared + i + gap * size.quotient(i), first + i);
    }
  }

  // Writes element(i, j) for rows x columns, which are at most M x N, or the transpose of that.
  template <int M, int N = M, class Element>
  __device__ __forceinline__ void write(T* to, int rows, int columns, Element element,
                                        bool transposed = false) const {
    const int down = transposed ? 1 : columns, across = transposed ? rows : 1;
    __syncthreads();
#pragma unroll
    for (int at = 0; at < M * N; ++at) {
      const int i = at / N, j = at % N;
      if (i < rows && j < columns) own()[i * down + j * across] = element(i, j);
    }
    __syncthreads();
    forEach([&](const T* from, int64_t at) { to[at] = *from; });
  }
};

}  // namespace batchlin::cuda
