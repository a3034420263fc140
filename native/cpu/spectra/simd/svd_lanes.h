// The SVD, with a matrix in each lane. Part of body.h.
//
// Reflections make the matrix, or its transpose if that is the taller, bidiagonal. Implicit QR
// sweeps go on from there, in step as those of eigh_lanes.h are.
#pragma once

#include "native/cpu/spectra/simd/lanes.h"

// The working size of the largest entry. It keeps the fourth powers of all entries that count
// within float32's range.
constexpr double kSvdLaneUnit = 0x1p20;

// `q` has the matrix. `p` starts a row below its array, and `sums` is room for a column.
template <class T>
void bidiagonalise(const LaneReflectors<T>& q, const LaneReflectors<T>& p, Vector<T>* d,
                   Vector<T>* e, Vector<T>* sums) {
  using V = Vector<T>;
  const int rows = q.rows, r = q.count;
  V* const a = q.a;
  for (int j = 0; j < r; ++j) {
    q.make(j);
    d[j] = a[j * rows + j];
    e[j] = V{};
    if (j + 1 == r) break;
    q.reflect(j, a + (j + 1) * rows, r - j - 1);

    V* const v = p.a + j * r - 1;
    for (int c = j + 1; c < r; ++c) v[c] = a[c * rows + j];
    p.make(j);
    e[j] = v[j + 1];
    v[j + 1] = splat<T>(1);
    if (j + 2 == r) continue;
    for (int i = j + 1; i < rows; ++i) {
      V sum = {};
      for (int c = j + 1; c < r; ++c) sum += a[c * rows + i] * v[c];
      sums[i] = sum * p.tau[j];
    }
    for (int c = j + 1; c < r; ++c) {
      const V own = v[c];
      for (int i = j + 1; i < rows; ++i) a[c * rows + i] -= own * sums[i];
    }
  }
}

// The vectors of a bidiagonal matrix of this order, or none.
template <class T>
struct LaneBases {
  Vector<T>*left, *right;
  int leftPitch, order;

  BATCHLIN_INLINE Vector<T>* leftAt(int j) const { return left + j * leftPitch; }
  BATCHLIN_INLINE Vector<T>* rightAt(int j) const { return right + j * order; }
};

// Clears negligible entries up to `last`, lowers that past them, and gives the shift: the smaller
// singular value of the block's last corner. It is 0 where the block is singular, or nearly so.
template <class T>
BATCHLIN_INLINE Vector<T> deflateBidiagonal(Vector<T>* d, Vector<T>* e, int& last,
                                            const Sweeps<T>& sweeps) {
  using V = Vector<T>;
  const T floor = sweeps.floor() * kSvdLaneUnit;
  V first = {}, second = {}, beside = splat<T>(1), least = {}, most = {}, before = {};
  for (int i = 0; i < last; ++i) {
    const V own = e[i] = deflated<T>(e[i], d[i], d[i + 1], floor);
    const V cut = own == 0 ? V{} : splat(floor);
    const V upper = magnitude(d[i] = magnitude(d[i]) < cut ? V{} : d[i]);
    const V lower = magnitude(d[i + 1] = magnitude(d[i + 1]) < cut ? V{} : d[i + 1]);
    first = own == 0 ? first : upper;
    second = own == 0 ? second : lower;
    beside = own == 0 ? beside : own;
    least = own == 0 ? least : smaller(before == 0 ? upper : least, lower);
    most = own == 0 ? most : larger(before == 0 ? upper : most, lower);
    before = own;
  }
  while (last > 0 && lanesBelow(V{}, magnitude(e[last - 1])) == 0) --last;
  const V sum = first + second, gap = first - second, square = beside * beside;
  const V shift =
      2 * first * second / (squareRoot(sum * sum + square) + squareRoot(gap * gap + square));
  const V lost = sweeps.arePatient() ? kEpsilon<T> * most * most : V{};
  return shift * shift > lost ? (least == 0 ? V{} : shift) : V{};
}

// One sweep over rows 0 to `last`. Where the shift is 0 it is Demmel and Kahan's, which subtracts
// nothing and so passes a zero on the diagonal.
template <class T>
BATCHLIN_INLINE void sweepBidiagonal(Vector<T>* d, Vector<T>* e, int last, Vector<T> shift,
                                     const LaneBases<T> bases) {
  using V = Vector<T>;
  // The row above has x and y, times `factor`, over `diagonal` and `beside`.
  V x = {}, y = {}, factor = {}, diagonal = d[0], beside = e[0], before = {};
  for (int i = 0; i < last; ++i) {
    const V firstX = shift == 0 ? d[i] : (d[i] - shift) * (d[i] + shift);
    const V firstY = shift == 0 ? e[i] : d[i] * e[i];
    const Rotation<T> right(before == 0 ? firstX : x, before == 0 ? firstY : y);
    if (i > 0) e[i - 1] = before == 0 ? V{} : factor * right.radius;
    before = e[i];
    right.turn(diagonal, beside);
    beside = shift == 0 ? V{} : beside;

    const V below = right.cosine * d[i + 1];
    const Rotation<T> left(diagonal, right.sine * d[i + 1]);
    d[i] = left.radius;
    diagonal = below;
    left.turn(beside, diagonal);
    x = shift == 0 ? below : beside;
    y = shift == 0 ? e[i + 1] : left.sine * e[i + 1];
    factor = shift == 0 ? left.sine : splat<T>(1);
    beside = left.cosine * e[i + 1];
    if (!bases.left) continue;
    right.turnColumns(bases.rightAt(i), bases.rightAt(i + 1), bases.order);
    left.turnColumns(bases.leftAt(i), bases.leftAt(i + 1), bases.order);
  }
  d[last] = diagonal;
  e[last - 1] = before == 0 ? V{} : factor * x;
}

// Leaves the singular values in `d`, falling.
template <class T>
bool decomposeBidiagonal(Vector<T>* d, Vector<T>* e, const LaneBases<T> bases) {
  using V = Vector<T>;
  const int r = bases.order;
  int last = r - 1;
  for (Sweeps<T> sweeps{r}; last > 0 && sweeps.areLeft(); ++sweeps.done) {
    const V shift = deflateBidiagonal<T>(d, e, last, sweeps);
    if (last > 0) sweepBidiagonal<T>(d, e, last, shift, bases);
  }
  for (int j = 0; j < r; ++j) {
    const V sign = d[j] < 0 ? splat<T>(-1) : splat<T>(1);
    for (int i = 0; bases.left && i < r; ++i) bases.leftAt(j)[i] *= sign;
    d[j] *= -sign;
  }
  sortLanes(
      d, r, [=](int i, int j, V where) __attribute__((always_inline)) {
        if (!bases.left) return;
        exchangeColumns(bases.leftAt(i), bases.leftAt(j), r, where);
        exchangeColumns(bases.rightAt(i), bases.rightAt(j), r, where);
      });
  for (int j = 0; j < r; ++j) d[j] = -d[j];
  return last == 0;
}

template <class T>
bool svdLanes(const LaneSvd<T>& group) {
  using V = Vector<T>;
  const int m = group.m, n = group.n;
  const bool wide = m < n;
  const int rows = wide ? n : m, r = wide ? m : n, count = group.full ? rows : r;
  const V* const a = lanesAt(group.a);
  V *const s = lanesAt(group.s), *const w = lanesAt(group.scratch), *const across = w + rows * r;
  V *const e = across + r * r, *const shorts = e + 3 * r, *const longs = shorts + r * r;
  for (int j = 0; j < r; ++j) {
    for (int i = 0; i < rows; ++i) w[j * rows + i] = a[wide ? j * n + i : i * n + j];
  }
  const LaneScale<T> scale = normalise<T>(w, rows * r, kSvdLaneUnit);
  const LaneReflectors<T> q{w, rows, rows, r, e + r}, p{across + 1, r, r - 1, r - 1, e + 2 * r};
  bidiagonalise<T>(q, p, s, e, longs);
  if (group.u) setIdentity(longs, rows, count), setIdentity(shorts, r, r);
  const bool converged = decomposeBidiagonal<T>(s, e, {group.u ? longs : nullptr, shorts, rows, r});
  for (int j = 0; j < r; ++j) s[j] = scale.restored(s[j]);
  if (!group.u) return converged;

  q.transform(longs, count);
  p.transform(shorts + 1, r);
  const V *const left = wide ? shorts : longs, *const right = wide ? longs : shorts;
  const int lefts = wide ? r : count, rights = wide ? count : r;
  V *const u = lanesAt(group.u), *const vt = lanesAt(group.vt);
  for (int j = 0; j < count; ++j) {
    const V sign = j < rights ? signOfLead(right + j * n, n) : splat<T>(1);
    for (int i = 0; j < rights && i < n; ++i) {
      vt[j * n + i] = right[j * n + i] * sign + scale.poison;
    }
    for (int i = 0; j < lefts && i < m; ++i) {
      u[i * lefts + j] = left[j * m + i] * sign + scale.poison;
    }
  }
  return converged;
}
