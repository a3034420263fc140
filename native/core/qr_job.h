// Householder QR and its reflectors, as both back ends offer them to other factorisations.
#pragma once

#include <concepts>
#include <cstdint>

namespace batchlin {

// A batch of matrices. Strides count elements. `row` or `column` is 1, and `member` may be 0.
template <class T>
struct MatrixBatch {
  T* at = nullptr;
  int64_t row = 0, column = 0, member = 0;

  MatrixBatch transposed() const { return {at, column, row, member}; }
  MatrixBatch from(int64_t firstMember, int64_t top = 0, int64_t left = 0) const {
    return {at ? at + firstMember * member + top * row + left * column : at, row, column, member};
  }
  template <std::same_as<const T> U>
  operator MatrixBatch<U>() const {
    return {at, row, column, member};
  }
};

// A = Q R with diag(R) >= 0, and on request transpose(Q) B beside R. Each column may have any
// scale.
//
// NaN or Inf in A makes all of that member's results NaN. In a column of B it makes that column of
// `r` NaN, and changes no other. Inputs are only read, and are disjoint from the outputs.
template <class T>
struct QrJob {
  int64_t batch = 1, m = 1, n = 1;  // At least 1. Either of m and n may be the greater.
  MatrixBatch<const T> a;           // [m][n]
  int64_t extra = 0;
  MatrixBatch<const T> b = {};  // [m][extra]
  // Dense [batch][rows()][n + extra]: R, with zeros under its diagonal, then transpose(Q) B.
  T* r = nullptr;
  T* q = nullptr;         // Dense [batch][m][rows()], or null if it is not wanted.
  bool complete = false;  // Q is square. Only with `q`, and without `b`.
  // GPU, not route Tiny. If given, dense [batch][n + extra]: column j of `r` is left divided by
  // 2^exponents[j], so that it neither overflows nor underflows. A's greatest element in that
  // column then counts as under 2^33 in float32, and 2^257 in float64.
  int32_t* exponents = nullptr;

  int64_t reflectors() const { return m < n ? m : n; }
  int64_t rows() const { return complete ? m : reflectors(); }
  int64_t columns() const { return n + extra; }

  // The same for `count` of the members.
  QrJob part(int64_t first, int64_t count) const {
    QrJob job = *this;
    job.batch = count, job.a = a.from(first), job.b = b.from(first);
    job.r += first * rows() * columns();
    if (q) job.q += first * m * rows();
    if (exponents) job.exponents += first * columns();
    return job;
  }
};

// C = H(0) H(1) ... H(count - 1) C, with H(j) = I - tau[j] v(j) transpose(v(j)).
//
// v(j) is 0 above row j, 1 in row j, and below that column j of `v`, whose diagonal and upper part
// are never read. For reflectors that start a row lower, advance `v` and `c` by a row. To multiply
// from the right, give the transpose of `c`. tau[j] may be 0, and v(j) must then still be finite.
// NaN stays within its member. C is not scaled, so it should be of moderate size.
template <class T>
struct ReflectorJob {
  int64_t batch = 1, m = 1, columns = 1;  // At least 1.
  int64_t count = 0;                      // From 0 to m.
  MatrixBatch<const T> v;                 // [m][count]
  const T* tau = nullptr;                 // [count] for each member,
  int64_t tauStride = 0;                  // this many elements apart.
  MatrixBatch<T> c;                       // [m][columns], disjoint from `v`.
  bool transposed = false;                // Applies H(count - 1) ... H(0) instead.
  // C is not read, and counts as the first columns of the identity, which saves work. Only without
  // `transposed`.
  bool fromIdentity = false;
};

}  // namespace batchlin
