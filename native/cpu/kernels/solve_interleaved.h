// Tiny systems, one in each SIMD lane, so that vectors run across the batch.
//
// Whole matrices are loaded, but only the triangle takes part in the arithmetic. Part of body.h.
#pragma once

#include "native/cpu/kernels/product_interleaved.h"
#include "native/cpu/kernels/tiny_columns.h"

// Solves with the lower triangle at `l`, for one column whose rows are `step` apart. Negative
// strides make this the backward pass.
template <class T>
BATCHLIN_INLINE void substituteLanes(const Vector<T>* l, int down, int across, int n, Vector<T>* x,
                                     int step) {
  using I = Isa<T>;
  int j = 0;
  // Two unknowns at a time halve the stores.
  for (; j + 1 < n; j += 2) {
    const Vector<T>* const left = l + j * across;
    const Vector<T>* const right = left + across;
    const Vector<T> first = x[j * step] /= left[j * down];
    const Vector<T> second = x[(j + 1) * step] =
        I::subtractProduct(x[(j + 1) * step], left[(j + 1) * down], first) / right[(j + 1) * down];
    for (int i = j + 2; i < n; ++i) {
      x[i * step] = I::subtractProduct(I::subtractProduct(x[i * step], left[i * down], first),
                                       right[i * down], second);
    }
  }
  if (j < n) x[j * step] /= l[j * (down + across)];
}

// One operand of a group of systems, with a vector for each element.
template <class T>
class BroadcastLanes {
 public:
  BroadcastLanes(const SolveParams& params, const Broadcast& operand, int size)
      : params_(params), operand_(operand), size_(size) {}

  // Spare lanes repeat the last member. Returns whether any lane has another matrix than before.
  bool take(int64_t first, int lanes) {
    bool changed = false;
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      const T* const member = memberOf<T>(params_, operand_, first + std::min(lane, lanes - 1));
      changed |= std::exchange(members_[lane], member) != member;
    }
    return changed;
  }

  void interleave(Vector<T>* to) const {
    interleaveRows(members_, size_, reinterpret_cast<T*>(to));
    // Members usually follow each other, but the transposes hide that from the processor.
    if (members_[0] == members_[1]) return;
    prefetchBytes(members_[kLanes<T> - 1] + size_, kLanes<T> * size_ * sizeof(T));
  }

 private:
  const SolveParams& params_;
  const Broadcast& operand_;
  const int size_;
  const T* members_[kLanes<T>] = {};
};

// Without a `b`, gives the inverse: its lower triangle, from the identity's, and then the mirror.
template <class T>
void solveInterleaved(const SolveParams& params, int64_t first, int64_t count, T* scratch) {
  constexpr int W = kLanes<T>;
  const int n = static_cast<int>(params.n), k = static_cast<int>(params.k);
  const Passes passes = passesOf(params);
  const int down = static_cast<int>(passes.down), across = static_cast<int>(passes.across);
  const bool inverts = !params.b.data;
  auto* const l = reinterpret_cast<Vector<T>*>(scratch);
  Vector<T>* const x = l + n * n;
  BroadcastLanes<T> t(params, params.t, n * n), b(params, params.b, n * k);
  TinyColumns<T> tiny[kLargestInterleavedSolve];
  for (int64_t at = first; at < first + count; at += W) {
    const int lanes = static_cast<int>(std::min<int64_t>(W, first + count - at));
    if (t.take(at, lanes)) t.interleave(l);
    for (int i = 0; passes.unit && i < n; ++i) l[i * (n + 1)] = Isa<T>::splat(1);
    if (inverts) {
      std::fill_n(x, n * n, Vector<T>{});
      for (int i = 0; i < n; ++i) x[i * n + i] = Isa<T>::splat(1);
    } else {
      b.take(at, lanes);
      b.interleave(x);
      for (int c = 0; c < k; ++c) tiny[c].scale(reinterpret_cast<T*>(x + c), n, k * W);
    }
    for (int c = 0; passes.forward && c < k; ++c) {
      const int top = inverts ? c : 0;
      substituteLanes<T>(l + top * (n + 1), down, across, n - top, x + top * k + c, k);
    }
    for (int c = 0; passes.backward && c < k; ++c) {
      substituteLanes<T>(l + n * n - 1, -across, -down, inverts ? n - c : n, x + (n - 1) * k + c,
                         -k);
    }
    for (int c = 0; c < k; ++c) tiny[c].undo(reinterpret_cast<T*>(x + c), n, k * W);
    for (int i = 1; inverts && i < n; ++i) {
      for (int j = 0; j < i; ++j) x[j * n + i] = x[i * n + j];
    }
    separate(x, n * k, lanes, static_cast<T*>(params.x) + at * n * k);
  }
}
