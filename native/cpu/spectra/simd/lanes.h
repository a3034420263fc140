// Steps that the kernels with a matrix in each lane share. Part of body.h.
//
// A column is a run of vectors. No lane's bits depend on another's: a step that a lane does not
// need leaves it as it is, but for the sign of a zero, which the results do not keep.
#pragma once

#include "native/cpu/spectra/simd/arithmetic.h"

// Far more than any matrix needs, as convergence is quadratic.
constexpr int kMostSweeps = 60;

template <class T>
BATCHLIN_INLINE Vector<T>* lanesAt(T* data) {
  return reinterpret_cast<Vector<T>*>(data);
}

template <class T>
BATCHLIN_INLINE const Vector<T>* lanesAt(const T* data) {
  return reinterpret_cast<const Vector<T>*>(data);
}

// What a lane's matrix was divided by, as two factors that are both in range.
template <class T>
struct LaneScale {
  Vector<T> outer, inner;
  Vector<T> poison;  // NaN for a matrix with NaN or Inf, and otherwise 0.

  BATCHLIN_INLINE Vector<T> restored(Vector<T> x) const { return x * inner * outer + poison; }
};

// Makes the largest magnitude about `target`, a power of two. A matrix with NaN or Inf becomes 0.
template <class T>
BATCHLIN_INLINE LaneScale<T> normalise(Vector<T>* a, int count, T target) {
  Vector<T> most = {}, poison = {};
  for (int at = 0; at < count; ++at) {
    most = larger(most, magnitude(a[at]));
    poison += a[at] - a[at];
  }
  most = poison == 0 ? most : Vector<T>{};
  const Vector<T> outer = powerOfTwoBelow<T>(most), first = 1 / outer;
  const Vector<T> inner = powerOfTwoBelow<T>(most * first) / target, second = 1 / inner;
  for (int at = 0; at < count; ++at) a[at] = poison == 0 ? a[at] * first * second : Vector<T>{};
  return {outer, inner, poison};
}

template <class V>
BATCHLIN_INLINE V dot(const V* x, const V* y, int count) {
  V sum = {};
  for (int i = 0; i < count; ++i) sum += x[i] * y[i];
  return sum;
}

template <class V>
BATCHLIN_INLINE void setIdentity(V* a, int rows, int columns) {
  for (int j = 0; j < columns; ++j) {
    for (int i = 0; i < rows; ++i) a[j * rows + i] = i == j ? V{} + 1 : V{};
  }
}

// Diagonalises the symmetric 2 × 2 of columns p < q.
template <class V>
struct Rotation {
  int p, q;
  V cosine, sine;
  V shift;  // What the first diagonal element loses, and the second gains.

  // Where `off` is 0 it is the identity.
  BATCHLIN_INLINE void aim(V first, V second, V off) {
    const V half = (second - first) / 2, one = V{} + 1;
    const V radius = squareRoot(half * half + off * off), sum = magnitude(half) + radius;
    const V inverse = 1 / squareRoot(off == 0 ? one : sum * sum + off * off);
    cosine = off == 0 ? one : sum * inverse;
    sine = (half < 0 ? -off : off) * inverse;
    shift = 2 * (radius * inverse) * sine * off;
  }

  BATCHLIN_INLINE void turn(V& x, V& y) const {
    const V before = x;
    x = cosine * before - sine * y;
    y = sine * before + cosine * y;
  }

  BATCHLIN_INLINE void turnColumns(V* a, int rows) const {
    const Rotation own = *this;
    for (int i = 0; i < rows; ++i) own.turn(a[own.p * rows + i], a[own.q * rows + i]);
  }
};

// Goes through all pairs of n columns until no lane needs a rotation, in rounds of disjoint pairs,
// whose roots and divisions overlap. `aim(rotation)` says whether any lane needs that one.
template <class V, class Aim, class Apply>
BATCHLIN_INLINE bool sweepUntilDone(int n, Aim aim, Apply apply) {
  const int rounds = (n - 1) | 1;
  Rotation<V> rotations[kLargestSpectralLanes / 2];
  for (int step = 0, round = 0, quiet = 0; step < kMostSweeps * rounds; ++step) {
    int count = 0;
    for (int k = n % 2; 2 * k < rounds; ++k) {
      const int a = round + k - (round + k >= rounds ? rounds : 0);
      const int b = k == 0 ? rounds : round - k + (round < k ? rounds : 0);
      rotations[count].p = a < b ? a : b;
      rotations[count].q = a < b ? b : a;
      count += aim(rotations[count]);
    }
    for (int k = 0; k < count; ++k) apply(rotations[k]);
    quiet = count > 0 ? 0 : quiet + 1;
    if (quiet == rounds) return true;
    round = round + 1 == rounds ? 0 : round + 1;
  }
  return false;
}

// Sorts `keys` upwards. `exchange(i, j, where)` is to do to their columns what is done to them.
template <class V, class Exchange>
BATCHLIN_INLINE void sortLanes(V* keys, int n, Exchange exchange) {
  for (int i = 0; i < n; ++i) {
    for (int j = i + 1; j < n; ++j) {
      const V first = keys[i], second = keys[j];
      if (lanesBelow(second, first) == 0) continue;
      keys[i] = second < first ? second : first;
      keys[j] = second < first ? first : second;
      exchange(i, j, second < first ? V{} + 1 : V{});
    }
  }
}

template <class V>
BATCHLIN_INLINE void exchangeColumns(V* a, int rows, int i, int j, V where) {
  for (V *x = a + i * rows, *y = a + j * rows, *end = x + rows; x < end; ++x, ++y) {
    const V first = *x, second = *y;
    *x = where > 0 ? second : first;
    *y = where > 0 ? first : second;
  }
}

// -1 where the first of the entries of largest magnitude is negative, and otherwise 1.
template <class V>
BATCHLIN_INLINE V signOfLead(const V* x, int count) {
  V lead = {};
  for (int i = 0; i < count; ++i) lead = magnitude(x[i]) > magnitude(lead) ? x[i] : lead;
  return lead < 0 ? V{} - 1 : V{} + 1;
}

// Householder reflectors, kept below the diagonal of the columns that they come from.
template <class T>
struct LaneQr {
  using V = Vector<T>;
  V* a;
  int rows, count;
  V* tau;

  // Applies reflector j to a column.
  BATCHLIN_INLINE void reflect(int j, V* x) const {
    const V* const v = a + j * rows;
    const V amount = tau[j] * (x[j] + dot(v + j + 1, x + j + 1, rows - j - 1));
    x[j] -= amount;
    for (int i = j + 1; i < rows; ++i) x[i] -= amount * v[i];
  }

  // Factors the first `count` of `columns`, and reflects the rest.
  void factor(int columns) const {
    // A shorter tail counts as 0, since its squares have lost their digits.
    constexpr T kLeast = std::numeric_limits<T>::min() / kEpsilon<T>;
    for (int j = 0; j < count; ++j) {
      V* const v = a + j * rows;
      const V head = v[j], tail = dot(v + j + 1, v + j + 1, rows - j - 1);
      const V norm = squareRoot(head * head + tail), beta = head < 0 ? norm : -norm;
      const V factor = tail > kLeast ? 1 / (head - beta) : V{};
      tau[j] = tail > kLeast ? (beta - head) / beta : V{};
      v[j] = tail > kLeast ? beta : head;
      for (int i = j + 1; i < rows; ++i) v[i] *= factor;
      for (int c = j + 1; c < columns; ++c) reflect(j, a + c * rows);
    }
  }
};
