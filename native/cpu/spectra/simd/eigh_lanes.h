// The symmetric eigenproblem by Jacobi's rotations, with a matrix in each lane. Part of body.h.
#pragma once

#include "native/cpu/spectra/simd/lanes.h"

// `a` is the lower triangle, in rows of n. Without `v`, the rotations are not accumulated.
template <class T>
bool diagonalise(Vector<T>* a, Vector<T>* v, int n) {
  using V = Vector<T>;
  constexpr T kSquare = kEpsilon<T> * kEpsilon<T>;
  const auto aim = [=](Rotation<V> & r) __attribute__((always_inline)) {
    V &first = a[r.p * (n + 1)], &second = a[r.q * (n + 1)];
    const V off = a[r.q * n + r.p];
    // Judged against its own diagonal, so that small eigenvalues of graded matrices keep digits.
    const V negligible = kSquare / 4 * larger(magnitude(first * second), splat(kSquare));
    a[r.q * n + r.p] = V{};
    if (lanesBelow(negligible, off * off) == 0) return false;
    r.aim(first, second, negligible < off * off ? off : V{});
    first -= r.shift;
    second += r.shift;
    return true;
  };
  const auto apply = [=](const Rotation<V> r) __attribute__((always_inline)) {
    V *const rowP = a + r.p * n, *const rowQ = a + r.q * n;
    for (int i = 0; i < r.p; ++i) r.turn(rowP[i], rowQ[i]);
    for (int i = r.p + 1; i < r.q; ++i) r.turn(a[i * n + r.p], rowQ[i]);
    for (int i = r.q + 1; i < n; ++i) r.turn(a[i * n + r.p], a[i * n + r.q]);
    if (v) r.turnColumns(v, n);
  };
  return sweepUntilDone<V>(n, aim, apply);
}

template <class T>
bool eighLanes(const LaneEigh<T>& group) {
  using V = Vector<T>;
  const int n = group.n, down = group.upper ? 1 : n, across = group.upper ? n : 1;
  const V* const given = lanesAt(group.a);
  V *const a = lanesAt(group.scratch), *const v = group.vectors ? a + n * n : nullptr;
  V *const values = lanesAt(group.values), *const vectors = lanesAt(group.vectors);
  for (int i = 0; i < n; ++i) {
    for (int j = 0; j < n; ++j) a[i * n + j] = j <= i ? given[i * down + j * across] : V{};
  }
  const LaneScale<T> scale = normalise<T>(a, n * n, 1);
  if (v) setIdentity(v, n, n);
  const bool converged = diagonalise<T>(a, v, n);

  for (int j = 0; j < n; ++j) values[j] = a[j * (n + 1)];
  sortLanes(
      values, n, [=](int i, int j, V where) __attribute__((always_inline)) {
        if (v) exchangeColumns(v, n, i, j, where);
      });
  for (int j = 0; j < n; ++j) values[j] = scale.restored(values[j]);
  for (int j = 0; v && j < n; ++j) {
    V* const column = v + j * n;
    const V factor = 1 / squareRoot(dot(column, column, n));
    for (int i = 0; i < n; ++i) column[i] *= factor;
    const V sign = signOfLead(column, n);
    for (int i = 0; i < n; ++i) vectors[i * n + j] = column[i] * sign + scale.poison;
  }
  return converged;
}
