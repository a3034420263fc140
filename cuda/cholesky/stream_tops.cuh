// The tops (cuda/product/tops.cuh) of a tile's sums, for which the registers have no room.
#pragma once

#include "cuda/common/geometry.h"
#include "cuda/product/tops.cuh"

namespace batchlin::cuda {

class StreamTops {
 public:
  static constexpr int kAcross = kTile / kMmaColumns;
  using Memory = int4[kAcross][kStrips * kWarpSize];

  __device__ explicit StreamTops(Memory& memory) : memory_(memory) {}

  __device__ void take(MmaTile<double> (&sums)[kAcross]) {
#pragma unroll
    for (int c = 0; c < kAcross; ++c) {
      const int4 old = load(c);
      double* const own = sums[c].v;
      memory_[c][threadIdx.x] = {move(own[0], old.x), move(own[1], old.y), move(own[2], old.z),
                                 move(own[3], old.w)};
    }
    any_ = true;
  }

  __device__ MmaTile<double> tile(int c) const {
    const int4 four = load(c);
    return {fromTop(four.x), fromTop(four.y), fromTop(four.z), fromTop(four.w)};
  }

 private:
  // Gives the new top. Unlike moveToTop, it does not round the total. An infinite sum becomes NaN.
  __device__ static int move(double& sum, int old) {
    const int top = __double2hiint(sum + fromTop(old));
    sum += fromTop(old) - fromTop(top);
    return top;
  }

  __device__ int4 load(int c) const { return any_ ? memory_[c][threadIdx.x] : int4{}; }

  Memory& memory_;
  bool any_ = false;
};

}  // namespace batchlin::cuda
