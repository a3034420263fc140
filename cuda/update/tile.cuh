// A square of a factor in shared memory, and its way there and back.
//
// Rows and columns are those of the lower factor, whichever triangle is stored.
#pragma once

#include "cuda/common/ptx.cuh"

namespace batchlin::cuda {

// Odd, so that neither a row nor a column has bank conflicts.
constexpr int kUpdatePitch = kWarpSize + 1;
// The lines of memory that one call moves.
constexpr int kBurstLines = 16;

// A team of `side` lanes moves it, each lane its own element of every line of memory.
template <class T>
struct UpdateTile {
  T (*cells)[kUpdatePitch];
  int side, own;
  int n;  // 0 for a team that has no matrix.
  bool upper;
  int top, left;

  // Gives zeros for what lies outside the triangle.
  __device__ __forceinline__ void fetch(T (&values)[kBurstLines], const T* matrix,
                                        int first) const {
    const int begin = top == left && !upper ? own : 0;
    const int end = top == left && upper ? min(lines(), own + 1) : lines();
    matrix += indexOn(first);
#pragma unroll
    for (int at = 0; at < kBurstLines; ++at, matrix += n) {
      values[at] = first + at >= begin && first + at < end ? *matrix : 0;
    }
  }

  __device__ __forceinline__ void put(const T (&values)[kBurstLines], int first) const {
#pragma unroll
    for (int at = 0; at < kBurstLines; ++at) {
      if (first + at < side) cellOn(first + at) = values[at];
    }
  }

  __device__ __forceinline__ void store(T* matrix, int first, bool failed = false) const {
    write(matrix, first, [&](int line) { return failed ? quietNaN() : cellOn(line); });
  }

  // For a tile below the diagonal.
  __device__ __forceinline__ void clearMirror(T* matrix, int first) const {
    const UpdateTile mirror{cells, side, own, n, !upper, top, left};
    mirror.write(matrix, first, [](int) { return T{0}; });
  }

  template <class Value>
  __device__ __forceinline__ void write(T* matrix, int first, Value valueOn) const {
    const int count = lines() - first;
    T values[kBurstLines];
#pragma unroll
    for (int at = 0; at < kBurstLines; ++at) values[at] = at < count ? valueOn(first + at) : 0;
    matrix += indexOn(first);
#pragma unroll
    for (int at = 0; at < kBurstLines; ++at, matrix += n) {
      if (at < count) *matrix = values[at];
    }
  }

  // How many lines have an element for this lane.
  __device__ __forceinline__ int lines() const {
    return (upper ? top : left) + own < n ? min(side, n - (upper ? left : top)) : 0;
  }

  __device__ __forceinline__ int64_t indexOn(int line) const {
    return int64_t{(upper ? left : top) + line} * n + (upper ? top : left) + own;
  }

  __device__ __forceinline__ T& cellOn(int line) const {
    return upper ? cells[own][line] : cells[line][own];
  }
};

}  // namespace batchlin::cuda
