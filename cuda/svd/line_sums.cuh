// A block's products of some lines of a matrix with one vector, which is where a reduction to a
// bidiagonal spends its time. Bound by memory traffic, so each thread keeps several loads in
// flight.
#pragma once

#include "cuda/svd/numbers.cuh"
#include "cuda/svd/steps.h"

namespace batchlin::cuda::singular {

template <class T>
struct alignas(16) Run {
  T v[kRun];
};

template <class T>
__device__ __forceinline__ Run<T> runAt(const T* at) {
  return *reinterpret_cast<const Run<T>*>(at);
}

// Lines `first` to `first + kRun * runs`, of which those from `lines` on do not exist. Only entries
// from `top` to `length` count.
template <class T>
struct Lines {
  const T *a, *x;
  int64_t pitch;
  int first, runs, lines, top, length;
};

// Each line's sum is left in pieces: piece p of line i at shares[p * kRun * runs + i]. Both
// functions give the number of pieces, and fill no more than kRun entries for each thread.

// The lines' entries are neighbours. A warp takes a run of lines, or a piece of one.
template <class T>
__device__ __forceinline__ int sumAlong(const Lines<T>& p, T* shares) {
  const int warps = blockDim.x / kWarpSize, pieces = max(1, warps / p.runs);
  for (int task = warpId(); task < p.runs * pieces; task += warps) {
    const int run = task % p.runs, piece = task / p.runs;
    const T* lines[kRun];
#pragma unroll
    for (int r = 0; r < kRun; ++r) {
      lines[r] = p.a + min(p.first + run * kRun + r, p.lines - 1) * p.pitch;
    }
    T sums[kRun] = {};
#pragma unroll(sizeof(T) == 4 ? 2 : 1)
    for (int i = (p.top / kRun + piece * kWarpSize + laneId()) * kRun; i < p.length;
         i += pieces * kWarpSize * kRun) {
      Run<T> x = runAt(p.x + i), a[kRun];
#pragma unroll
      for (int r = 0; r < kRun; ++r) a[r] = runAt(lines[r] + i);
#pragma unroll
      for (int c = 0; c < kRun; ++c) {
        const T factor = i + c >= p.top && i + c < p.length ? x.v[c] : T(0);
#pragma unroll
        for (int r = 0; r < kRun; ++r) sums[r] = fma(a[r].v[c], factor, sums[r]);
      }
    }
    // Each exchange halves the sums that a lane holds, until eight lanes share each line.
    const bool upper = laneId() & 16, odd = laneId() & 8;
    const auto trade = [](bool second, T one, T other, int step) {
      return (second ? other : one) + __shfl_xor_sync(kAllLanes, second ? one : other, step);
    };
    const T even = trade(upper, sums[0], sums[2], 16), next = trade(upper, sums[1], sums[3], 16);
    const T sum = sumOfLanes(trade(odd, even, next, 8), 8);
    if (laneId() % 8 == 0) shares[task * kRun + laneId() / 8] = sum;
  }
  return pieces;
}

// Neighbouring lines are neighbours in memory. A thread takes a piece of a run of lines.
template <class T>
__device__ __forceinline__ int sumAcross(const Lines<T>& p, T* shares) {
  constexpr int kLoads = 32 / sizeof(T);
  const int pieces = min(static_cast<int>(blockDim.x) / p.runs, max(1, (p.length - p.top) / 2));
  const int run = threadIdx.x % p.runs, piece = threadIdx.x / p.runs;
  if (piece >= pieces) return pieces;
  const T* const lines = p.a + p.first + run * kRun;
  Run<T> sums{};
#pragma unroll 1
  for (int i = p.top + piece; i < p.length; i += kLoads * pieces) {
    Run<T> a[kLoads] = {};
    T x[kLoads] = {};
#pragma unroll
    for (int l = 0; l < kLoads; ++l) {
      const int at = i + l * pieces;
      if (at < p.length) a[l] = runAt(lines + at * p.pitch), x[l] = p.x[at];
    }
#pragma unroll
    for (int l = 0; l < kLoads * kRun; ++l) {
      sums.v[l % kRun] = fma(a[l / kRun].v[l % kRun], x[l / kRun], sums.v[l % kRun]);
    }
  }
  reinterpret_cast<Run<T>*>(shares)[threadIdx.x] = sums;
  return pieces;
}

}  // namespace batchlin::cuda::singular
