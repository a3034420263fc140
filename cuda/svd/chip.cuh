// Householder reflections of matrices in shared memory, several matrices to a block.
//
// A worker owns whole columns or rows, so no sum crosses threads. Every function that takes a Team
// is called by all threads of the block, and ends with a barrier.
#pragma once

#include "cuda/svd/chip.h"
#include "cuda/svd/numbers.cuh"

namespace batchlin::cuda::singular {

// The threads of one matrix. The leaders of a block are neighbours, so scalar work fills a warp.
struct Team {
  int member, worker, workers;

  __device__ static Team of(const ChipPlan& plan) {
    const int thread = threadIdx.x;
    return {thread & (plan.members - 1), thread >> (__ffs(plan.members) - 1), plan.workers};
  }

  __device__ bool leads() const { return worker == 0; }

  template <class Do>
  __device__ __forceinline__ void share(int first, int end, Do act) const {
#pragma unroll 1
    for (int i = first + worker; i < end; i += workers) act(i);
  }
};

template <class T>
struct Line {
  T* at;
  int step;

  __device__ T& operator[](int i) const { return at[i * step]; }
};

template <class T>
struct Sheet {
  T* at;
  int rows, columns, down, across;

  __device__ static Sheet of(T* at, int rows, int columns) {
    return {at, rows, columns, pitchOf(columns), 1};
  }

  __device__ T& operator()(int i, int j) const { return at[i * down + j * across]; }
  __device__ Line<T> row(int i) const { return {at + i * down, across}; }
  __device__ Line<T> column(int j) const { return {at + j * across, down}; }
  __device__ Sheet transposed() const { return {at, columns, rows, across, down}; }
  __device__ Sheet firstColumns(int count) const { return {at, rows, count, down, across}; }
};

// Loops load this many entries before they store any, which the compiler may not do by itself.
constexpr int kAhead = 4;

template <class T>
__device__ __forceinline__ T dot(Line<T> x, Line<T> y, int i, int end) {
  T sums[kAhead] = {};
#pragma unroll 2
  for (; i + kAhead <= end; i += kAhead) {
#pragma unroll
    for (int a = 0; a < kAhead; ++a) sums[a] = fma(x[i + a], y[i + a], sums[a]);
  }
#pragma unroll 1
  for (; i < end; ++i) sums[0] = fma(x[i], y[i], sums[0]);
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

template <class T>
__device__ __forceinline__ void addMultiple(T factor, Line<T> x, Line<T> y, int i, int end) {
#pragma unroll 1
  for (; i + kAhead <= end; i += kAhead) {
    T sums[kAhead];
#pragma unroll
    for (int a = 0; a < kAhead; ++a) sums[a] = fma(factor, x[i + a], y[i + a]);
#pragma unroll
    for (int a = 0; a < kAhead; ++a) y[i + a] = sums[a];
  }
#pragma unroll 1
  for (; i < end; ++i) y[i] = fma(factor, x[i], y[i]);
}

// The tau and the scale of each reflector. Their tails stay in the matrix as they were found.
template <class T>
struct Reflectors {
  T* at;

  __device__ Householder<T> operator[](int k) const { return {at[2 * k], at[2 * k + 1], 0}; }
  __device__ void set(int k, const Householder<T>& r) const {
    at[2 * k] = r.tau, at[2 * k + 1] = r.scale;
  }
};

// Applies to y the reflector whose head is at `top` of x.
template <class T>
__device__ __forceinline__ void reflect(const Householder<T>& r, Line<T> x, Line<T> y, int top,
                                        int end) {
  const T weight = r.tau * fma(r.scale, dot(x, y, top + 1, end), y[top]);
  y[top] -= weight;
  addMultiple(-weight * r.scale, x, y, top + 1, end);
}

// Reflects column k onto its entry at `top`, which goes to heads[k], and the later columns with it.
template <class T>
__device__ __forceinline__ void eliminate(const Team& team, const Sheet<T>& a, int k, int top,
                                          Reflectors<T> reflectors, T* heads) {
  const Line<T> x = a.column(k);
  if (team.leads() || k + 1 + team.worker < a.columns) {
    const auto r = Householder<T>::of(x[top], dot(x, x, top + 1, a.rows));
    team.share(k + 1, a.columns, [&](int j) { reflect(r, x, a.column(j), top, a.rows); });
    if (team.leads()) reflectors.set(k, r), heads[k] = r.beta;
  }
  __syncthreads();
}

// Scales a matrix, or clears it if it is not finite. `key` is 0, and becomes its Magnitude.
template <class T>
__device__ __forceinline__ Magnitude normalise(const Team& team, const Sheet<T>& a, int* key) {
  T most = 0;
  team.share(0, a.columns, [&](int j) {
#pragma unroll 4
    for (int i = 0; i < a.rows; ++i) most = larger(most, a(i, j));
  });
  atomicMax(key, Magnitude::of(most).key);
  __syncthreads();
  const Magnitude magnitude{*key};
  team.share(0, a.columns, [&](int j) {
#pragma unroll 1
    for (int i = 0; i < a.rows; ++i) a(i, j) = magnitude.reduce(a(i, j));
  });
  __syncthreads();
  return magnitude;
}

// Makes `v` the product of the reflectors in the rows of `a`.
template <class T>
__device__ __forceinline__ void formRight(const Team& team, const Sheet<T>& a,
                                          Reflectors<T> reflectors, const Sheet<T>& v) {
  const int n = v.rows;
  team.share(0, n, [&](int j) {
    for (int i = 0; i < n; ++i) v(i, j) = i == j;
  });
  // All workers take the same reflector at once, so that they share its loads.
#pragma unroll 1
  for (int k = n - 3; k >= 0; --k) {
    team.share(0, n, [&](int j) {
      if (j > k) reflect(reflectors[k], a.row(k), v.column(j), k + 1, n);
    });
  }
  __syncthreads();
}

// Replaces `u`, whose first `count` columns hold reflectors, with their product.
template <class T>
__device__ __forceinline__ void formLeft(const Team& team, const Sheet<T>& u, int count,
                                         Reflectors<T> reflectors) {
  team.share(0, u.rows, [&](int i) {
    for (int j = min(i, count); j < u.columns; ++j) u(i, j) = i == j;
  });
  __syncthreads();
#pragma unroll 1
  for (int k = count - 1; k >= 0; --k) {
    const Householder<T> r = reflectors[k];
    const Line<T> x = u.column(k);
    team.share(k + 1, u.columns, [&](int j) { reflect(r, x, u.column(j), k, u.rows); });
    __syncthreads();
    team.share(k, u.rows, [&](int i) { x[i] = i == k ? 1 - r.tau : -r.tau * r.scale * x[i]; });
    __syncthreads();
  }
}

}  // namespace batchlin::cuda::singular
