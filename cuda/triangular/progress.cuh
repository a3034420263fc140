// A thread block's side of tickets.h. All of its threads make each call together.
#pragma once

#include "cuda/common/ptx.cuh"
#include "cuda/triangular/tickets.h"

namespace batchlin::cuda {

// The first warp asks, all its lanes together, and tells the rest.
template <class Ask>
__device__ __forceinline__ int64_t askOnce(Ask ask) {
  __shared__ int64_t answer;
  __syncthreads();
  if (warpId() == 0) {
    const int64_t own = ask();
    if (laneId() == 0) answer = own;
  }
  __syncthreads();
  // The shuffle tells the compiler that branches on the answer keep a warp converged.
  return __shfl_sync(kAllLanes, answer, 0);
}

// The next task, which is past tickets.end when none is left.
__device__ __forceinline__ int64_t draw(const Tickets& tickets) {
  return tickets.first + askOnce([&] { return laneId() == 0 ? atomicAdd(tickets.drawn, 1) : 0; });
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

  // Whether these tiles are all that the task needs, and may not be finished yet.
  __device__ bool holdsUp(int tiles) const { return tiles == last_ && known_ < tiles; }

  __device__ bool knows(int tiles) const { return tiles <= known_; }

  __device__ void await(int tiles) {
    if (knows(tiles)) return;
    known_ = askOnce([&] {
      while (true) {
        int seen = loadAcquire(one_);
        if (other_ != one_) seen = min(seen, loadAcquire(other_));
        // Lanes that left a wait at different times could hang the barrier after it.
        seen = __reduce_min_sync(kAllLanes, seen);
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
