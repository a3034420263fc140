// The symmetric eigenproblem, with a matrix in each lane. Part of body.h.
//
// Reflections make it tridiagonal, and implicit QR sweeps diagonal. All lanes sweep the same rows,
// each with the shift of its own last unfinished block, and start afresh where they have split.
#pragma once

#include "native/cpu/spectra/simd/lanes.h"

// Makes the lower triangle of the columns `a` tridiagonal. `q` starts a row below `a`.
template <class T>
void tridiagonalise(Vector<T>* a, int n, const LaneReflectors<T>& q, Vector<T>* d, Vector<T>* e) {
  using V = Vector<T>;
  for (int j = 0; j < n; ++j) {
    V *const v = a + j * n, *const w = e;
    d[j] = v[j];
    if (j + 1 == n) break;
    q.make(j);
    e[j] = v[j + 1];
    v[j + 1] = splat<T>(1);
    if (j + 2 == n) continue;

    for (int i = j + 1; i < n; ++i) w[i] = V{};
    V along = {};
    for (int c = j + 1; c < n; ++c) {
      const V *const column = a + c * n, own = v[c];
      V sum = column[c] * own;
      for (int i = c + 1; i < n; ++i) sum += column[i] * v[i], w[i] += column[i] * own;
      w[c] = q.tau[j] * (w[c] + sum);
      along += w[c] * own;
    }
    along *= q.tau[j] / 2;
    for (int i = j + 1; i < n; ++i) w[i] -= along * v[i];
    for (int c = j + 1; c < n; ++c) {
      const V ofV = w[c], ofW = v[c];
      for (int i = c; i < n; ++i) a[c * n + i] = a[c * n + i] - ofV * v[i] - ofW * w[i];
    }
  }
}

// Clears the negligible of e[0] to e[last - 1], lowers `last` past them, and gives Wilkinson's
// shift.
template <class T>
BATCHLIN_INLINE Vector<T> deflateTridiagonal(const Vector<T>* d, Vector<T>* e, int& last, T floor) {
  using V = Vector<T>;
  V first = {}, second = {}, beside = splat<T>(1);
  for (int i = 0; i < last; ++i) {
    const V own = e[i] = deflated<T>(e[i], d[i], d[i + 1], floor);
    first = own == 0 ? first : d[i];
    second = own == 0 ? second : d[i + 1];
    beside = own == 0 ? beside : own;
  }
  while (last > 0 && lanesBelow(V{}, magnitude(e[last - 1])) == 0) --last;
  const V half = (first - second) / 2, radius = squareRoot(half * half + beside * beside);
  return second - beside * beside / (half < 0 ? half - radius : half + radius);
}

// One sweep over rows 0 to `last`. Without `v`, the rotations are not accumulated.
template <class T>
BATCHLIN_INLINE void sweepTridiagonal(Vector<T>* d, Vector<T>* e, int last, Vector<T> shift,
                                      Vector<T>* v, int n) {
  using V = Vector<T>;
  const V one = splat<T>(1);
  V sine = one, cosine = one, moved = {}, pivot = d[0] - shift;
  for (int i = 0; i < last; ++i) {
    const V own = e[i], beside = cosine * own;
    const Rotation<T> rotation(pivot, sine * own);
    if (i > 0) e[i - 1] = e[i - 1] == 0 ? V{} : rotation.radius;
    const V diagonal = d[i] - moved;
    const V mixed = (d[i + 1] - diagonal) * rotation.sine + 2 * beside * rotation.cosine;
    moved = rotation.sine * mixed;
    d[i] = diagonal + moved;
    pivot = own == 0 ? d[i + 1] - shift : rotation.cosine * mixed - beside;
    sine = own == 0 ? one : rotation.sine;
    cosine = rotation.cosine;
    if (v) rotation.turnColumns(v + i * n, v + (i + 1) * n, n);
  }
  d[last] -= moved;
  e[last - 1] = e[last - 1] == 0 ? V{} : pivot;
}

template <class T>
bool diagonalise(Vector<T>* d, Vector<T>* e, Vector<T>* v, int n) {
  int last = n - 1;
  for (Sweeps<T> sweeps{n}; sweeps.areLeft(); ++sweeps.done) {
    const Vector<T> shift = deflateTridiagonal<T>(d, e, last, sweeps.floor());
    if (last == 0) return true;
    sweepTridiagonal<T>(d, e, last, shift, v, n);
  }
  return false;
}

template <class T>
bool eighLanes(const LaneEigh<T>& group) {
  using V = Vector<T>;
  const int n = group.n, down = group.upper ? 1 : n, across = group.upper ? n : 1;
  const V* const given = lanesAt(group.a);
  V *const a = lanesAt(group.scratch), *const e = a + n * n, *const tau = e + n;
  V* const v = group.vectors ? tau + n : nullptr;
  V *const values = lanesAt(group.values), *const vectors = lanesAt(group.vectors);
  for (int j = 0; j < n; ++j) {
    for (int i = 0; i < n; ++i) a[j * n + i] = j <= i ? given[i * down + j * across] : V{};
  }
  const LaneScale<T> scale = normalise<T>(a, n * n, 1);
  const LaneReflectors<T> q{a + 1, n, n - 1, n - 1, tau};
  tridiagonalise<T>(a, n, q, values, e);
  if (v) setIdentity(v, n, n);
  const bool converged = diagonalise<T>(values, e, v, n);

  sortLanes(
      values, n, [=](int i, int j, V where) __attribute__((always_inline)) {
        if (v) exchangeColumns(v + i * n, v + j * n, n, where);
      });
  for (int j = 0; j < n; ++j) values[j] = scale.restored(values[j]);
  if (!v) return converged;

  q.transform(v + 1, n);
  for (int j = 0; j < n; ++j) {
    const V sign = signOfLead(v + j * n, n);
    for (int i = 0; i < n; ++i) vectors[i * n + j] = v[j * n + i] * sign + scale.poison;
  }
  return converged;
}
