// The SVD of a matrix in shared memory: Golub and Kahan's reduction to a bidiagonal, and implicit
// QR sweeps. A team's leader makes a sweep, and then each worker turns whole rows of the vectors.
//
// The vectors are products of reflections and rotations, so they are orthonormal whatever the rank.
#pragma once

#include "cuda/svd/chip.cuh"

namespace batchlin::cuda::singular {

// The rows that the last sweep turned.
struct Span {
  int first, last;
};

// An upper bidiagonal, and room for its reflectors and later for a sweep's rotations.
template <class T>
struct Bidiagonal {
  static constexpr int kVectors = 6;

  T* d;  // kVectors * n elements start here.
  int n;

  __device__ T* e() const { return d + n; }
  __device__ T* left() const { return d + 2 * n; }
  __device__ T* right() const { return d + 4 * n; }
};

template <class T, bool Vectors>
class Sweeper {
 public:
  __device__ explicit Sweeper(const Bidiagonal<T>& b) : b_(b), d_(b.d), e_(b.e()), last_(b.n - 1) {
    T most = fmax(T(1), fabs(d_[last_]));
    for (int i = 0; i < last_; ++i) most = fmax(most, fmax(fabs(d_[i]), fabs(e_[i])));
    rounding_ = kEpsilon<T> / 2 * most;
  }

  // Makes one sweep. The span is empty when the matrix is diagonal, or at the limit.
  __device__ __forceinline__ Span sweep(int32_t* fault) {
    // Within a tight cluster each sweep leaves a rounding error or two beside the diagonal.
    const T tolerance = rounding_ * max(1, tries_ - kPatience);
    for (; last_ > 0 && fabs(e_[last_ - 1]) <= tolerance; --last_) tries_ = 0;
    if (last_ > 0 && ++tries_ > kMostTries) *fault = 1, last_ = 0;
    if (last_ == 0) return {0, 0};

    int first = 0, zero = -1;
#pragma unroll 4
    for (int i = 0; i < last_; ++i) {
      if (fabs(e_[i]) <= tolerance) first = i + 1;
      if (fabs(d_[i]) <= rounding_) zero = i;
    }
    if (fabs(d_[last_]) <= rounding_) zero = last_;
    if (first > 0) e_[first - 1] = 0;
    if (zero >= first) {
      d_[zero] = 0;
      sweepUnshifted(first);
    } else {
      sweepShifted(first);
    }
    return {first, last_};
  }

 private:
  // Sweeps for one value, which takes about two.
  static constexpr int kPatience = 5, kMostTries = 40;

  __device__ void record(int i, const Rotation<T>& left, const Rotation<T>& right) const {
    if constexpr (Vectors) {
      b_.left()[2 * i] = left.c, b_.left()[2 * i + 1] = left.s;
      b_.right()[2 * i] = right.c, b_.right()[2 * i + 1] = right.s;
    }
  }

  // (d[first]^2 - Wilkinson's shift) / d[first], from differences, which keep a cluster's digits.
  __device__ T shiftedHead(int first) const {
    const T head = d_[first], upper = d_[last_ - 1], lower = d_[last_], side = e_[last_ - 1];
    const T above = last_ - 1 > first ? e_[last_ - 2] : T(0), coupling = upper * side;
    const T half = ((upper - lower) * (upper + lower) + (above - side) * (above + side)) / 2;
    const T root = copysign(sqrt(fma(half, half, coupling * coupling)), half);
    const T offset = side * side - coupling * (coupling / (half + root));
    return ((head - lower) * (head + lower) - offset) / head;
  }

  __device__ void sweepShifted(int first) const {
    T f = shiftedHead(first), g = e_[first], d = d_[first], e = g;
#pragma unroll 1
    for (int i = first; i < last_; ++i) {
      const T below = d_[i + 1], beyond = i + 1 < last_ ? e_[i + 1] : T(0);
      const auto right = Rotation<T>::of(f, g);
      const auto left = Rotation<T>::of(fma(right.c, d, right.s * e), right.s * below);
      const T side = fma(right.c, e, -right.s * d), corner = right.c * below;
      f = fma(left.c, side, left.s * corner), g = left.s * beyond;
      d = fma(left.c, corner, -left.s * side), e = left.c * beyond;
      if (i > first) e_[i - 1] = right.r;
      d_[i] = left.r;
      record(i, left, right);
    }
    e_[last_ - 1] = f, d_[last_] = d;
  }

  // Demmel and Kahan's form, which moves a zero of the diagonal to the end and splits it off.
  __device__ void sweepUnshifted(int first) const {
    Rotation<T> left{1, 0, 0}, right{1, 0, 0};
#pragma unroll 1
    for (int i = first; i < last_; ++i) {
      right = Rotation<T>::of(d_[i] * right.c, e_[i]);
      if (i > first) e_[i - 1] = left.s * right.r;
      left = Rotation<T>::of(left.c * right.r, d_[i + 1] * right.s);
      d_[i] = left.r;
      record(i, left, right);
    }
    d_[last_] = e_[last_ - 1] = 0;
  }

  const Bidiagonal<T> b_;
  T *const d_, *const e_;
  T rounding_;
  int last_, tries_ = 0;
};

template <class T>
__device__ __forceinline__ void turnRow(T* row, const T* turns, Span span) {
  T x = row[span.first];
  int i = span.first;
#pragma unroll 1
  for (; i + kAhead <= span.last; i += kAhead) {
    T done[kAhead];
#pragma unroll
    for (int a = 0; a < kAhead; ++a) {
      const T c = turns[2 * (i + a)], s = turns[2 * (i + a) + 1], y = row[i + a + 1];
      done[a] = fma(c, x, s * y), x = fma(-s, x, c * y);
    }
#pragma unroll
    for (int a = 0; a < kAhead; ++a) row[i + a] = done[a];
  }
#pragma unroll 1
  for (; i < span.last; ++i) {
    const T c = turns[2 * i], s = turns[2 * i + 1], y = row[i + 1];
    row[i] = fma(c, x, s * y), x = fma(-s, x, c * y);
  }
  row[i] = x;
}

// Leaves the singular values in b.d, in any order and with any sign. Rows of u and v are dense.
template <class T>
__device__ __forceinline__ void diagonalise(const Team& team, const Bidiagonal<T>& b,
                                            const Sheet<T>& u, const Sheet<T>& v, Span* shared,
                                            int32_t* fault) {
  Sweeper<T, true> sweeper(b);
  __syncthreads();
  while (true) {
    Span span{0, 0};
    if (team.leads()) *shared = span = sweeper.sweep(fault);
    if (!__syncthreads_or(span.last > 0)) return;
    span = *shared;
    team.share(0, span.last > 0 ? u.rows + v.rows : 0, [&](int i) {
      const bool left = i < u.rows;
      turnRow(left ? u.row(i).at : v.row(i - u.rows).at, left ? b.left() : b.right(), span);
    });
    __syncthreads();
  }
}

template <class T>
__device__ __forceinline__ void diagonalise(const Team& team, const Bidiagonal<T>& b,
                                            int32_t* fault) {
  if (team.leads()) {
    Sweeper<T, false> sweeper(b);
    while (sweeper.sweep(fault).last > 0) {
    }
  }
  __syncthreads();
}

// `a` has at least as many rows as columns.
template <class T>
__device__ __forceinline__ void bidiagonalise(const Team& team, const Sheet<T>& a,
                                              const Bidiagonal<T>& b) {
#pragma unroll 1
  for (int step = 0; step < 2 * b.n - 1; ++step) {
    const int k = step / 2, side = step % 2;
    eliminate(team, side ? a.transposed() : a, k, k + side, {side ? b.right() : b.left()},
              side ? b.e() : b.d);
  }
}

// The matrix is in the first b.n columns of `u`, and becomes u diag(b.d) transpose(v).
template <class T>
__device__ __forceinline__ void decompose(const Team& team, const Sheet<T>& u, const Sheet<T>& v,
                                          const Bidiagonal<T>& b, Span* shared, int32_t* fault) {
  bidiagonalise(team, u.firstColumns(b.n), b);
  formRight(team, u, {b.right()}, v);
  formLeft(team, u, b.n, {b.left()});
  diagonalise(team, b, u, v, shared, fault);
}

// How many of the magnitudes come before that of values[j], when they fall.
template <class T>
__device__ __forceinline__ int placeOf(const T* values, int n, int j) {
  const T own = fabs(values[j]);
  int place = 0;
#pragma unroll 4
  for (int i = 0; i < n; ++i) place += i < j ? !(fabs(values[i]) < own) : fabs(values[i]) > own;
  return place;
}

}  // namespace batchlin::cuda::singular
