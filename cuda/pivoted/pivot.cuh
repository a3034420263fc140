// What the routes of pivoted Cholesky share: the choice of a pivot, and the rule for stopping.
#pragma once

#include <limits>

#include "cuda/common/ptx.cuh"
#include "native/core/pivoted.h"

namespace batchlin::cuda {

// These stand for the remaining diagonal element of a row that has been a pivot, and of one that
// has met a number that is not finite. The second wins the next choice, and so ends the matrix.
template <class T>
constexpr T kPicked = -std::numeric_limits<T>::infinity();
template <class T>
constexpr T kFlawed = std::numeric_limits<T>::infinity();

template <class T>
__device__ __forceinline__ T orFlawed(T remaining) {
  return fabs(remaining) < kFlawed<T> ? remaining : kFlawed<T>;
}

// A negative element is never a pivot. As 0 it cannot overflow when a faint matrix is scaled.
template <class T>
__device__ __forceinline__ T firstRemaining(T diagonal) {
  return max(orFlawed(diagonal), T{0});
}

template <class T>
struct Pivot {
  T value;
  int row;

  __device__ static Pivot none() { return {kPicked<T>, INT32_MAX}; }

  __device__ void consider(const Pivot& other) {
    if (other.value > value || (other.value == value && other.row < row)) *this = other;
  }

  // The best of each `Lanes` consecutive lanes.
  template <int Lanes = kWarpSize>
  __device__ Pivot bestOfLanes() const {
    Pivot best = *this;
#pragma unroll
    for (int apart = 1; apart < Lanes; apart *= 2) {
      best.consider({__shfl_xor_sync(kAllLanes, best.value, apart),
                     __shfl_xor_sync(kAllLanes, best.row, apart)});
    }
    return best;
  }

  // One barrier, so consecutive calls must take turns with two arrays in shared memory.
  __device__ Pivot bestOfBlock(Pivot (&ofWarps)[kWarpSize]) const {
    const Pivot own = bestOfLanes();
    if (laneId() == 0) ofWarps[threadIdx.x / kWarpSize] = own;
    __syncthreads();
    return (laneId() < blockDim.x / kWarpSize ? ofWarps[laneId()] : none()).bestOfLanes();
  }
};

// Remaining diagonal elements and dot products are times `gain`. `drop` undoes its root.
template <class T>
struct Scaling {
  T gain, drop, floor;

  __device__ static Scaling of(T largest, T tolerance) {
    constexpr T kLift = kPivotedLift<T>;
    const bool lifts = largest < 1 / kLift;
    const T gain = lifts ? kLift * kLift : 1;
    return {gain, lifts ? 1 / kLift : 1, max(largest, T{0}) * gain * tolerance};
  }
};

// Appends the rows that were never pivots to the permutation. One warp calls it.
template <class T>
__device__ void listOpenRows(const T* remaining, int n, int32_t* to) {
  for (int first = 0; first < n; first += kWarpSize) {
    const int row = first + laneId();
    const bool isOpen = row < n && remaining[row] != kPicked<T>;
    const unsigned open = __ballot_sync(kAllLanes, isOpen);
    if (isOpen) to[__popc(open & ((1u << laneId()) - 1))] = row;
    to += __popc(open);
  }
}

// Whether elements `first`, `first + step`, ... are finite.
template <class T>
__device__ __forceinline__ bool areFinite(const T* values, int64_t first, int64_t count,
                                          int64_t step) {
  bool finite = true;
#pragma unroll 8
  for (int64_t at = first; at < count; at += step) finite &= fabs(values[at]) < kFlawed<T>;
  return finite;
}

}  // namespace batchlin::cuda
