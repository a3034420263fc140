// The rotations of a rank-k change over a strip of a factor, with vectors down its columns. Part of
// body.h.
#pragma once

#include "native/cpu/kernels/vector.h"

// As Rotation::apply.
template <bool Downdate, class T>
BATCHLIN_INLINE void rotate(const Rotation<T>& turn, Vector<T>& l, Vector<T>& x) {
  const Vector<T> rotated =
      Isa<T>::subtractProduct(l * turn.ofColumn, Isa<T>::splat(-turn.ofVector), x);
  x = Isa<T>::subtractProduct(x * turn.cosine, Isa<T>::splat(turn.sine), Downdate ? rotated : l);
  l = rotated;
}

// A square of `lanes` columns, from row `top` of the strip, stays in registers for all vectors.
template <bool Downdate, class T>
void rotateSquare(const RotatedStrip<T>& s, int top, int left) {
  constexpr int kSide = kLanes<T>;
  const int rows = std::min(s.rows - top, kSide);
  const int lines = s.upper ? kSide : rows, length = s.upper ? rows : kSide;
  const int64_t corner = s.upper ? left * s.n + top : top * s.n + left;
  Vector<T> l[kSide];
  BATCHLIN_UNROLL
  for (int at = 0; at < kSide; ++at) {
    l[at] = at < lines ? load(s.from + corner + at * s.n, length) : Vector<T>{};
  }
  if (!s.upper) transpose(l);
  for (int v = 0; v < s.vectors; ++v) {
    const Rotation<T>* const turns = s.rotations + v * s.pitch + left;
    Vector<T> x = load(s.x + v * kMostLanes + top);
    BATCHLIN_UNROLL
    for (int at = 0; at < kSide; ++at) rotate<Downdate>(turns[at], l[at], x);
    store(s.x + v * kMostLanes + top, x);
  }
  if (!s.upper) transpose(l);
  BATCHLIN_UNROLL
  for (int at = 0; at < kSide; ++at) {
    if (at < lines) store(s.to + corner + at * s.n, l[at], length);
  }
}

// Finds the rotations of the triangle that starts at column `left`. Lanes at and above the pivot
// are rotated too, and never used.
template <bool Downdate, class T>
void foldTriangle(const RotatedStrip<T>& s, int left) {
  const auto at = [&](int r, int c) { return s.upper ? (left + c) * s.n + r : r * s.n + left + c; };
  T columns[kMostLanes][kMostLanes] = {};
  for (int c = 0; c < s.rows; ++c) {
    for (int r = c; r < s.rows; ++r) columns[c][r] = s.from[at(r, c)];
  }
  for (int c = 0; c < s.rows; ++c) {
    T pivot = columns[c][c];
    for (int v = 0; v < s.vectors; ++v) {
      s.rotations[v * s.pitch + left + c] = eliminate(pivot, s.x[v * kMostLanes + c], Downdate);
    }
    for (int top = (c + 1) / kLanes<T> * kLanes<T>; top < s.rows; top += kLanes<T>) {
      Vector<T> l = load(columns[c] + top);
      for (int v = 0; v < s.vectors; ++v) {
        Vector<T> x = load(s.x + v * kMostLanes + top);
        rotate<Downdate>(s.rotations[v * s.pitch + left + c], l, x);
        store(s.x + v * kMostLanes + top, x);
      }
      store(columns[c] + top, l);
    }
    columns[c][c] = pivot;
  }
  for (int c = 0; c < s.rows; ++c) {
    for (int r = c; r < s.rows; ++r) s.to[at(r, c)] = columns[c][r];
  }
}

template <class T>
void rotateStrip(const RotatedStrip<T>& s) {
  for (int left = 0; left < s.columns; left += kLanes<T>) {
    for (int top = 0; top < s.rows; top += kLanes<T>) {
      s.downdate ? rotateSquare<true>(s, top, left) : rotateSquare<false>(s, top, left);
    }
  }
  if (s.folds) s.downdate ? foldTriangle<true>(s, s.columns) : foldTriangle<false>(s, s.columns);
}
