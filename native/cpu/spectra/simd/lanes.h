// Steps that the kernels with a matrix in each lane share. Part of body.h.
//
// A column is a run of vectors. No lane's bits depend on another's: a step that a lane does not
// need leaves it as it is, but for the sign of a zero, which the results do not keep.
#pragma once

#include "native/cpu/spectra/simd/arithmetic.h"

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

// A smaller sum of squares counts as 0, since it has lost its digits.
template <class T>
constexpr T kLeastSquares = std::numeric_limits<T>::min() / kEpsilon<T>;

// Turns (x, y) into (radius, 0). Where y is 0 it is the identity.
template <class T>
struct Rotation {
  using V = Vector<T>;
  V cosine, sine, radius;

  BATCHLIN_INLINE Rotation(V x, V y) {
    const V squares = x * x + y * y, least = y == 0 ? splat<T>(INFINITY) : splat(kLeastSquares<T>);
    // The root and the division overlap.
    const V root = squareRoot(squares), inverse = 1 / squares;
    cosine = squares > least ? x * inverse * root : splat<T>(1);
    sine = squares > least ? y * inverse * root : V{};
    radius = squares > least ? root : x;
  }

  BATCHLIN_INLINE void turn(V& x, V& y) const {
    const V before = x;
    x = cosine * before + sine * y;
    y = cosine * y - sine * before;
  }

  BATCHLIN_INLINE void turnColumns(V* first, V* second, int rows) const {
    for (int i = 0; i < rows; ++i) turn(first[i], second[i]);
  }
};

// The limits of QR sweeps over a matrix of order n, which takes about 2 n of them.
//
// At first an entry is negligible only against its neighbours, so that the small values of a graded
// matrix keep their digits. If that is slow to come, it is also negligible against the matrix.
template <class T>
struct Sweeps {
  int n, done = 0;

  BATCHLIN_INLINE bool areLeft() const { return done < 30 * n; }
  BATCHLIN_INLINE bool arePatient() const { return done < 4 * n; }
  // In units of the largest entry.
  BATCHLIN_INLINE T floor() const {
    return !arePatient() ? kEpsilon<T> : sizeof(T) == 4 ? 0x1p-39 : 0x1p-200;
  }
};

// `beside`, or 0 where it is negligible between these two of the diagonal.
template <class T>
BATCHLIN_INLINE Vector<T> deflated(Vector<T> beside, Vector<T> first, Vector<T> second, T floor) {
  const Vector<T> negligible = kEpsilon<T> / 2 * (magnitude(first) + magnitude(second)) + floor;
  return magnitude(beside) > negligible ? beside : Vector<T>{};
}

// Sorts `keys` upwards, by Batcher's network. `exchange(i, j, where)` is to do to their columns
// what is done to them.
template <class V, class Exchange>
BATCHLIN_INLINE void sortLanes(V* keys, int n, Exchange exchange) {
  for (int run = 1; run < n; run *= 2) {
    for (int gap = run; gap > 0; gap /= 2) {
      for (int i = 0, j = gap; j < n; ++i, ++j) {
        if ((i ^ j) >= 2 * run || ((i & gap) == 0) != (gap == run)) continue;
        const V first = keys[i], second = keys[j];
        if (lanesBelow(second, first) == 0) continue;
        keys[i] = second < first ? second : first;
        keys[j] = second < first ? first : second;
        exchange(i, j, second < first ? V{} + 1 : V{});
      }
    }
  }
}

template <class V>
BATCHLIN_INLINE void exchangeColumns(V* x, V* y, int rows, V where) {
  for (const V* const end = x + rows; x < end; ++x, ++y) {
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
struct LaneReflectors {
  using V = Vector<T>;
  V* a;
  int pitch, rows, count;
  V* tau;

  // Turns column j into reflector j. What is left of the column is on the diagonal.
  BATCHLIN_INLINE void make(int j) const {
    V* const v = a + j * pitch;
    tau[j] = V{};
    if (j + 1 == rows) return;
    const V head = v[j], tail = dot(v + j + 1, v + j + 1, rows - j - 1);
    const V norm = squareRoot(head * head + tail), beta = head < 0 ? norm : -norm;
    const V factor = tail > kLeastSquares<T> ? 1 / (head - beta) : V{};
    tau[j] = tail > kLeastSquares<T> ? (beta - head) / beta : V{};
    v[j] = tail > kLeastSquares<T> ? beta : head;
    for (int i = j + 1; i < rows; ++i) v[i] *= factor;
  }

  // Applies reflector j to columns that are `pitch` apart.
  void reflect(int j, V* x, int columns) const {
    if (j + 1 == rows) return;
    for (; columns >= 4; columns -= 4, x += 4 * pitch) reflectSome<4>(j, x);
    for (; columns > 0; --columns, x += pitch) reflectSome<1>(j, x);
  }

  // Multiplies such columns by Q.
  void transform(V* x, int columns) const {
    for (int j = count - 1; j >= 0; --j) reflect(j, x, columns);
  }

  // The QR of the first `count` of `columns`, which also reflects the rest.
  void factor(int columns) const {
    for (int j = 0; j < count; ++j) {
      make(j);
      reflect(j, a + (j + 1) * pitch, columns - j - 1);
    }
  }

  template <int Count>
  BATCHLIN_INLINE void reflectSome(int j, V* x) const {
    const int64_t step = pitch, end = rows;
    const V* const v = a + j * step;
    V amounts[Count];
    BATCHLIN_UNROLL
    for (int c = 0; c < Count; ++c) amounts[c] = x[c * step + j];
    for (int64_t i = j + 1; i < end; ++i) {
      BATCHLIN_UNROLL
      for (int c = 0; c < Count; ++c) amounts[c] += v[i] * x[c * step + i];
    }
    BATCHLIN_UNROLL
    for (int c = 0; c < Count; ++c) x[c * step + j] -= amounts[c] *= tau[j];
    for (int64_t i = j + 1; i < end; ++i) {
      const V own = v[i];
      BATCHLIN_UNROLL
      for (int c = 0; c < Count; ++c) x[c * step + i] -= amounts[c] * own;
    }
  }
};
