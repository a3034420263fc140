// Folds one vector into a tile of a factor, with a lane to each row.
//
// Each rotation of a tile on the diagonal needs the last one's root and divisions. Scaled by √t, x
// instead follows the triangular solve p = L⁻¹x, where t starts at 1 and gains or loses each p²
// (Gill, Golub, Murray and Saunders, 1974). So a column waits only for a shuffle and two products,
// and all rotations are then found at once. t is summed in order, as only that keeps each step of
// it accurate beside its own size, and so each rotation orthogonal.
#pragma once

#include "cuda/cholesky/numerics.cuh"
#include "native/core/rotation.h"

namespace batchlin::cuda {

// For a row of a whole tile below the diagonal.
template <class T>
__device__ __forceinline__ void rotateRow(T* row, T& x, const Rotation<T>* turns, bool downdate) {
  // Loads go out together, as they cannot be moved past a store.
  constexpr int kBurst = 8;
#pragma unroll
  for (int first = 0; first < kWarpSize; first += kBurst) {
    T l[kBurst];
#pragma unroll
    for (int at = 0; at < kBurst; ++at) {
      l[at] = row[first + at];
      turns[first + at].apply(l[at], x, downdate);
    }
#pragma unroll
    for (int at = 0; at < kBurst; ++at) row[first + at] = l[at];
  }
}

// A tile on the diagonal, held by a team of `side` lanes. The whole warp makes each call.
template <class T>
struct DiagonalFold {
  T* row;
  int side, own;
  int columns;   // The same for all teams.
  bool present;  // The matrix has this row.
  bool downdate;

  // Gives the rotation of this lane's column.
  __device__ __forceinline__ Rotation<T> fold(T x) const {
    const T pivot = row[own], inverse = present ? 1 / pivot : 0;
    T w = x, before = 1;
    for (int first = 0; first < columns; first += kBurst) {
#pragma unroll
      for (int column = first; column < first + kBurst; ++column) {
        const T l = column < own ? row[column] : 0;
        const T p = from(column, w * inverse);
        if (column < own) {
          w = fma(-p, l, w);
          before = advance(before, p);
        }
      }
    }
    const T p = w * inverse, after = advance(before, p);
    const bool scales = ofTeam(present && !(after >= kLeastScale && after <= kMostScale)) == 0;

    const Root<T> old = rootOf(before), next = rootOf(after);
    const T growth = quotient(next.value, old), shrinkage = quotient(old.value, next);
    const T sign = pivot < 0 ? -1 : 1;
    const T cosine = downdate ? growth : shrinkage;
    const T sine = p * (downdate ? old.inverse : next.inverse);
    const T share = sign * sine * (downdate ? -next.inverse : old.inverse);
    rewrite(scales && present, x, p, sign * cosine, share);
    if (scales && present) row[own] = fabs(pivot) * growth;

    Rotation<T> turn{sign * shrinkage, sign * sine, cosine, sine};
    if (downdate) turn = {sign * shrinkage, -sign * sine * shrinkage, cosine, sign * sine};
    if (__any_sync(kAllLanes, !scales)) foldInTurn(!scales && present, x, turn);
    return turn;
  }

  // The order within the tile of the first minor that has lost its pivot, or 0.
  __device__ __forceinline__ int verdict() const {
    return __ffs(ofTeam(present && isLost(row[own])));
  }

  static constexpr int kBurst = 4;
  // Outside these lie pivots of zero, failures, and what rounding could turn into one.
  static constexpr T kLeastScale = 64 * std::numeric_limits<T>::epsilon();
  static constexpr T kMostScale = 0x1p100;

  // The rows take the very same steps of the solve again: a downdate would magnify any difference.
  // It takes the new column from the new x, which is a mixed form.
  __device__ __forceinline__ void rewrite(bool wanted, T w, T p, T ofColumn, T ofVector) const {
    const int count = wanted ? own : 0;
    for (int first = 0; first < columns; first += kBurst) {
      T l[kBurst];
#pragma unroll
      for (int at = 0; at < kBurst; ++at) {
        const int column = first + at;
        const T old = column < count ? row[column] : 0;
        const T next = fma(-from(column, p), old, w);
        l[at] = fma(from(column, ofColumn), old, from(column, ofVector) * (downdate ? next : w));
        w = next;
      }
#pragma unroll
      for (int at = 0; at < kBurst; ++at) {
        if (first + at < count) row[first + at] = l[at];
      }
    }
  }

  // One rotation after another, which takes any input.
  __device__ __forceinline__ void foldInTurn(bool wanted, T x, Rotation<T>& mine) const {
#pragma unroll 1
    for (int column = 0; column < columns; ++column) {
      T pivot = from(column, row[own]);
      const Rotation<T> turn = eliminate(pivot, from(column, x), downdate);
      if (wanted && column < own) turn.apply(row[column], x, downdate);
      if (wanted && column == own) {
        row[own] = pivot;
        mine = turn;
      }
    }
  }

  __device__ __forceinline__ T advance(T t, T p) const { return fma(downdate ? -p : p, p, t); }

  // Exactly 1 for equal roots, so that columns which change nothing add no error.
  __device__ __forceinline__ static T quotient(T a, const Root<T>& b) {
    const T rough = a * b.inverse;
    return fma(fma(-rough, b.value, a), b.inverse, rough);
  }

  __device__ __forceinline__ T from(int lane, T value) const {
    return __shfl_sync(kAllLanes, value, lane, side);
  }

  __device__ __forceinline__ unsigned ofTeam(bool condition) const {
    const unsigned all = __ballot_sync(kAllLanes, condition);
    return (all >> (laneId() - own)) & (kAllLanes >> (kWarpSize - side));
  }
};

}  // namespace batchlin::cuda
