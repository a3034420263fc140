// The SVD by one-sided Jacobi rotations, with a matrix in each lane. Part of body.h.
//
// The columns of the matrix, or of its transpose if that is the taller, are rotated until they are
// orthogonal. A QR of them then gives left vectors that are orthonormal whatever the rank.
#pragma once

#include "native/cpu/spectra/simd/lanes.h"

// The working size of the largest entry. It keeps the fourth powers of both the longest and the
// shortest column that is rotated within float32's range.
constexpr double kSvdLaneUnit = 0x1p20;

template <class T>
bool orthogonalise(Vector<T>* w, int rows, Vector<T>* v, int n) {
  using V = Vector<T>;
  constexpr T kShortest = kSvdLaneUnit * kEpsilon<T> / 1024;
  const T tolerance = (rows < 4 ? 4 : rows) * kEpsilon<T> * kEpsilon<T>;
  const auto aim = [=](Rotation<V> & r) __attribute__((always_inline)) {
    const V *const x = w + r.p * rows, *const y = w + r.q * rows;
    V first = {}, second = {}, off = {};
    for (int i = 0; i < rows; ++i) first += x[i] * x[i], second += y[i] * y[i], off += x[i] * y[i];
    off = (first < second ? first : second) > kShortest * kShortest ? off : V{};
    const V negligible = tolerance * first * second;
    if (lanesBelow(negligible, off * off) == 0) return false;
    r.aim(first, second, negligible < off * off ? off : V{});
    return true;
  };
  const auto apply = [=](const Rotation<V>& r) __attribute__((always_inline)) {
    r.turnColumns(w, rows);
    if (v) r.turnColumns(v, n);
  };
  return sweepUntilDone<V>(n, aim, apply);
}

// Turns the r orthogonal columns of `w` into the first of the `count` orthonormal ones of `q`.
template <class T>
void completeBasis(Vector<T>* w, int rows, int r, Vector<T>* tau, Vector<T>* q, int count) {
  using V = Vector<T>;
  const LaneQr<T> qr{w, rows, r, tau};
  qr.factor(r);
  setIdentity(q, rows, count);
  for (int c = 0; c < count; ++c) {
    if (c < r) q[c * (rows + 1)] = w[c * (rows + 1)] < 0 ? V{} - 1 : V{} + 1;
  }
  for (int j = r - 1; j >= 0; --j) {
    for (int c = j; c < count; ++c) qr.reflect(j, q + c * rows);
  }
}

template <class T>
bool svdLanes(const LaneSvd<T>& group) {
  using V = Vector<T>;
  const int m = group.m, n = group.n;
  const bool wide = m < n;
  const int rows = wide ? n : m, r = wide ? m : n, count = group.full ? rows : r;
  const V* const a = lanesAt(group.a);
  V *const s = lanesAt(group.s), *const w = lanesAt(group.scratch), *const tau = w + rows * r;
  V *const q = tau + r, *const v = group.u ? q + rows * count : nullptr;
  for (int j = 0; j < r; ++j) {
    for (int i = 0; i < rows; ++i) w[j * rows + i] = a[wide ? j * n + i : i * n + j];
  }
  const LaneScale<T> scale = normalise<T>(w, rows * r, kSvdLaneUnit);
  if (v) setIdentity(v, r, r);
  const bool converged = orthogonalise<T>(w, rows, v, r);

  for (int j = 0; j < r; ++j) {
    // Rounding has stretched a column of `w` as much as that of `v`.
    const V factor = v ? 1 / squareRoot(dot(v + j * r, v + j * r, r)) : splat<T>(1);
    for (int i = 0; v && i < r; ++i) v[j * r + i] *= factor;
    s[j] = -squareRoot(dot(w + j * rows, w + j * rows, rows)) * factor;
  }
  sortLanes(
      s, r, [=](int i, int j, V where) __attribute__((always_inline)) {
        if (v) exchangeColumns(v, r, i, j, where), exchangeColumns(w, rows, i, j, where);
      });
  for (int j = 0; j < r; ++j) s[j] = scale.restored(-s[j]);
  if (!v) return converged;

  completeBasis<T>(w, rows, r, tau, q, count);
  const V *const left = wide ? v : q, *const right = wide ? q : v;
  const int lefts = wide ? r : count, rights = wide ? count : r;
  V *const u = lanesAt(group.u), *const vt = lanesAt(group.vt);
  for (int j = 0; j < count; ++j) {
    const V sign = j < rights ? signOfLead(right + j * n, n) : splat<T>(1);
    for (int i = 0; j < rights && i < n; ++i)
      vt[j * n + i] = right[j * n + i] * sign + scale.poison;
    for (int i = 0; j < lefts && i < m; ++i)
      u[i * lefts + j] = left[j * m + i] * sign + scale.poison;
  }
  return converged;
}
