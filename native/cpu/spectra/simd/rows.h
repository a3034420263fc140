// Products of a vector with rows, which are the reductions' work between two panels. Part of
// body.h.
#pragma once

#include "native/cpu/spectra/simd/arithmetic.h"

template <class T>
T largest(const T* x, int64_t count) {
  constexpr int W = kLanes<T>;
  Vector<T> most[2] = {}, poison = {};
  int64_t at = 0;
  for (; at + 2 * W <= count; at += 2 * W) {
    const Vector<T> a = load(x + at), b = load(x + at + W);
    most[0] = larger(most[0], magnitude(a));
    most[1] = larger(most[1], magnitude(b));
    poison += (a - a) + (b - b);
  }
  T result = 0, bad = sumOfLanes<T>(poison);
  for (int lane = 0; lane < W; ++lane) result = larger(result, larger(most[0], most[1])[lane]);
  for (; at < count; ++at) {
    result = larger(result, magnitude(x[at]));
    bad += x[at] - x[at];
  }
  return result + bad;
}

constexpr int kRowsAtOnce = 4;

template <class T, int Count>
BATCHLIN_INLINE void dotsOf(const Rows<T>& rows, int64_t first, const T* x, T* out) {
  const T* const data = rows.data + first * rows.pitch;
  Vector<T> sums[Count] = {};
  for (int64_t at = 0; at < rows.length; at += kLanes<T>) {
    const Vector<T> own = load(x + at);
    BATCHLIN_UNROLL
    for (int r = 0; r < Count; ++r) sums[r] += load(data + r * rows.pitch + at) * own;
  }
  BATCHLIN_UNROLL
  for (int r = 0; r < Count; ++r) out[first + r] = sumOfLanes<T>(sums[r]);
}

template <class T>
void dots(const Rows<T>& given, const T* x, T* out) {
  const Rows<T> rows = given;
  int64_t r = 0;
  for (; r + kRowsAtOnce <= rows.count; r += kRowsAtOnce) dotsOf<T, kRowsAtOnce>(rows, r, x, out);
  for (; r < rows.count; ++r) dotsOf<T, 1>(rows, r, x, out);
}

template <class T, int Count>
BATCHLIN_INLINE void combineOf(const Rows<T>& rows, int64_t first, const T* weights, T* y) {
  const T* const data = rows.data + first * rows.pitch;
  Vector<T> own[Count];
  BATCHLIN_UNROLL
  for (int r = 0; r < Count; ++r) own[r] = splat(weights[first + r]);
  for (int64_t at = 0; at < rows.length; at += kLanes<T>) {
    Vector<T> sum = load(y + at);
    BATCHLIN_UNROLL
    for (int r = 0; r < Count; ++r) sum += load(data + r * rows.pitch + at) * own[r];
    store(y + at, sum);
  }
}

template <class T>
void combine(const Rows<T>& given, const T* weights, T* y) {
  const Rows<T> rows = given;
  int64_t r = 0;
  for (; r + kRowsAtOnce <= rows.count; r += kRowsAtOnce) {
    combineOf<T, kRowsAtOnce>(rows, r, weights, y);
  }
  for (; r < rows.count; ++r) combineOf<T, 1>(rows, r, weights, y);
}

template <class T>
void multiplyStrip(const Rows<T>& strip, const T* x, T* y) {
  constexpr int W = kLanes<T>, kCount = kVectorBytes == 64 ? 8 : 4;
  const int64_t pitch = strip.pitch, length = strip.length;
  // The diagonal block is symmetric, so its rows serve as its columns.
  for (int top = 0; top < kBlock; top += kRowsAtOnce) {
    combineOf<T, kRowsAtOnce>({strip.data, pitch, kBlock, kBlock}, top, x, y);
  }
  for (int top = 0; top < kBlock && length > kBlock; top += kCount) {
    const T* const data = strip.data + top * pitch;
    Vector<T> own[kCount], sums[kCount] = {};
    BATCHLIN_UNROLL
    for (int r = 0; r < kCount; ++r) own[r] = splat(x[top + r]);
    for (int64_t at = kBlock; at < length; at += W) {
      const Vector<T> other = load(x + at);
      Vector<T> mirrored = load(y + at);
      BATCHLIN_UNROLL
      for (int r = 0; r < kCount; ++r) {
        const Vector<T> entries = load(data + r * pitch + at);
        sums[r] += entries * other;
        mirrored += entries * own[r];
      }
      store(y + at, mirrored);
    }
    BATCHLIN_UNROLL
    for (int r = 0; r < kCount; ++r) y[top + r] += sumOfLanes<T>(sums[r]);
  }
}
