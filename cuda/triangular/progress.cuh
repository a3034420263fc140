// A thread block's side of tickets.h. All of its threads make each call together.
#pragma once

#include "cuda/common/ptx.cuh"
#include "cuda/triangular/tickets.h"

namespace batchlin::cuda {

template <class Ask>
__device__ __forceinline__ int64_t askOnce(Ask ask) {
  __shared__ int64_t answer;
  __syncthreads();
  if (threadIdx.x == 0) answer = ask();
  __syncthreads();
  return answer;
}

// The next task, which is past tickets.end when none is left.
__device__ __forceinline__ int64_t draw(const Tickets& tickets) {
  return tickets.first + askOnce([&] { return atomicAdd(tickets.drawn, 1); });
}

// Announces that `tiles` tiles of a row are in global memory.
__device__ __forceinline__ void publish(int* flag, int tiles) {
  __syncthreads();
  if (threadIdx.x == 0) storeRelease(flag, tiles);
}

// How many tiles of two rows are finished. The two may be the same.
class Progress {
 public:
  // The task needs no more than `last` tiles of them.
  __device__ Progress(const int* one, const int* other, int last)
      : one_(one), other_(other), last_(last) {}

  __device__ void await(int tiles) {
    if (tiles <= known_) return;
    known_ = askOnce([&] {
      while (true) {
        const int seen =
            one_ == other_ ? loadAcquire(one_) : min(loadAcquire(one_), loadAcquire(other_));
        if (seen >= tiles) return seen;
        // Hundreds of blocks may watch one flag. Only those next in line need to see it at once.
        if (last_ - seen > 2) __nanosleep(kPause);
      }
    });
  }

 private:
  static constexpr unsigned kPause = 500;

  const int *one_, *other_;
  int last_, known_ = 0;
};

}  // namespace batchlin::cuda
