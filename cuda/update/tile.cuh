// A square of a factor in shared memory, with a thread to each row, and the rotations over it.
//
// Rows and columns are those of the lower factor, whichever triangle is stored. A row's thread
// keeps its elements of K vectors in registers. Vectors past the last of X are zeros, and change
// nothing.
#pragma once

#include "cuda/common/broadcast.cuh"
#include "cuda/common/ptx.cuh"
#include "native/core/rotation.h"
#include "native/core/update.h"

namespace batchlin::cuda {

// Odd, so that neither a row nor a column has bank conflicts.
constexpr int kUpdatePitch = kWarpSize + 1;

template <class T>
__device__ __forceinline__ const T* matrixOf(const UpdateParams& params, const Broadcast& operand,
                                             int64_t member) {
  return static_cast<const T*>(operand.data) + offsetOf(params, operand, member);
}

template <class T, int K>
__device__ __forceinline__ void loadVectors(T (&x)[K], const UpdateParams& params, int64_t member,
                                            int row, int64_t first) {
  const T* const given = matrixOf<T>(params, params.x, member);
#pragma unroll
  for (int v = 0; v < K; ++v) {
    x[v] = row < params.n && first + v < params.k ? given[row * params.k + first + v] : 0;
  }
}

// It belongs to a team of `side` lanes. Every lane of the warp must make the same calls.
template <class T>
struct UpdateTile {
  T (*cells)[kUpdatePitch];
  int side, own;  // `own` is this thread's row of the tile.
  int n;          // 0 for a team that has no matrix.
  bool upper;
  int top, left;

  // Skips what lies outside the triangle.
  __device__ __forceinline__ void load(const T* matrix) const {
    // Loads go out together, as they cannot be moved past a store.
    constexpr int kBurst = 16;
    __syncwarp();
    for (int first = 0; first < side; first += kBurst) {
      T values[kBurst];
#pragma unroll
      for (int at = 0; at < kBurst; ++at) {
        if (first + at == side) break;
        const Place place = placeOn(first + at);
        values[at] = place.i < n && place.j <= place.i ? matrix[place.index] : 0;
      }
#pragma unroll
      for (int at = 0; at < kBurst; ++at) {
        if (first + at == side) break;
        *placeOn(first + at).cell = values[at];
      }
    }
    __syncwarp();
  }

  // A tile on the diagonal gets zeros in its other triangle.
  __device__ __forceinline__ void store(T* matrix, bool failed = false) const {
    __syncwarp();
#pragma unroll 4
    for (int line = 0; line < side; ++line) {
      const Place place = placeOn(line);
      if (place.i < n && place.j < n) matrix[place.index] = failed ? quietNaN() : *place.cell;
    }
  }

  // For a tile below the diagonal.
  __device__ __forceinline__ void clearMirror(T* matrix) const {
    const UpdateTile mirror{cells, side, own, n, !upper, top, left};
#pragma unroll 4
    for (int line = 0; line < side; ++line) {
      const Place place = mirror.placeOn(line);
      if (place.i < n) matrix[place.index] = 0;
    }
  }

  // For a whole tile below the diagonal.
  template <int K>
  __device__ __forceinline__ void rotate(T (&x)[K], const Rotation<T> (*table)[K],
                                         bool downdate) const {
#pragma unroll 4
    for (int column = 0; column < kWarpSize; ++column) {
      T l = cells[own][column];
#pragma unroll
      for (int v = 0; v < K; ++v) table[column][v].apply(l, x[v], downdate);
      cells[own][column] = l;
    }
  }

  // For a tile on the diagonal, of which `columns` count. Each row's thread calls
  // record(vector, rotation) for its column. `latest` has a place for each of the team.
  //
  // Roots and divisions are most of the time, so the vectors follow one another a column apart: a
  // step finds a rotation for each, and an element of the row moves on through l[0] to l[K - 1].
  template <int K, class Record>
  __device__ __forceinline__ void fold(T (&x)[K], int columns, Rotation<T>* latest, bool downdate,
                                       Record record) const {
    const bool present = top + own < n;
    const auto isLeftOfPivot = [&](int column) { return present && column >= 0 && column < own; };
    T pivot = cells[own][own];
    T l[K] = {};
    for (int step = 0; step < columns + K - 1; ++step) {
      const int due = step - own;
      if (present && due >= 0 && due < K) {
        T element = x[0];
#pragma unroll
        for (int v = 1; v < K; ++v) element = v == due ? x[v] : element;
        const Rotation<T> turn = eliminate(pivot, element, downdate);
        latest[own] = turn;
        record(due, turn);
      }
#pragma unroll
      for (int v = K - 1; v > 0; --v) l[v] = l[v - 1];
      if (isLeftOfPivot(step)) l[0] = cells[own][step];
      __syncwarp();
#pragma unroll
      for (int v = 0; v < K; ++v) {
        if (isLeftOfPivot(step - v)) latest[step - v].apply(l[v], x[v], downdate);
      }
      if (isLeftOfPivot(step - K + 1)) cells[own][step - K + 1] = l[K - 1];
      __syncwarp();
    }
    cells[own][own] = pivot;
  }

  // For a folded tile: the order of its first minor that has lost its pivot, or 0.
  __device__ __forceinline__ int verdict() const {
    const unsigned lost = __ballot_sync(kAllLanes, top + own < n && isLost(cells[own][own]));
    const unsigned ofTeam = (lost >> (laneId() - own)) & (kAllLanes >> (kWarpSize - side));
    return ofTeam == 0 ? 0 : top + __ffs(ofTeam);
  }

  struct Place {
    int i, j;
    int64_t index;
    T* cell;
  };

  // This thread's element of a line of memory.
  __device__ __forceinline__ Place placeOn(int line) const {
    const int row = upper ? own : line, column = upper ? line : own;
    const int64_t index = int64_t{(upper ? left : top) + line} * n + (upper ? top : left) + own;
    return {top + row, left + column, index, &cells[row][column]};
  }
};

}  // namespace batchlin::cuda
