// One step of a product with few rows, whose right factor is stored [k][n]: each row of the output
// is a weighted sum of those stored rows.
//
// Nothing is packed, and the right factor is read once. A band is one run of the sum, as the panels
// have them. Part of body.h.
#pragma once

#include "native/cpu/kernels/fetch.h"

// totals += weights . band, from column c: Vectors at a time, then single ones. Unless `ahead` is
// 0, what lies that many elements further on is prefetched.
template <class T, int Vectors = 4>
BATCHLIN_INLINE void addWeighted(const T* weights, const T* const* band, int count, int c,
                                 int columns, int64_t ahead, T* totals) {
  constexpr int W = kLanes<T>;
  for (; Vectors > 1 ? c + Vectors * W <= columns : c < columns; c += Vectors * W) {
    Vector<T> x[Vectors] = {};
    for (int l = 0; l < count; ++l) {
      const Vector<T> weight = Isa<T>::splat(weights[l]);
      BATCHLIN_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        if (ahead) __builtin_prefetch(band[l] + ahead + c + v * W, 0, kIntoLevel2);
        x[v] = Isa<T>::subtractProduct(x[v], weight,
                                       load(band[l] + c + v * W, Vectors > 1 ? W : columns - c));
      }
    }
    BATCHLIN_UNROLL
    for (int v = 0; v < Vectors; ++v) store(totals + c + v * W, load(totals + c + v * W) - x[v]);
  }
  if constexpr (Vectors > 1) addWeighted<T, 1>(weights, band, count, c, columns, ahead, totals);
}

template <class T>
void addRows(const Product& p, const Patch& patch, Step<T>& step) {
  const int64_t from = step.from;
  const int depth = step.depth;
  const Factor stored = p.right.transposed();
  const int area = patch.rows * patch.pitch;
  T* const totals = step.scratch;
  T* const spare = totals + area;
  std::fill_n(totals, area, T{0});
  for (int l = 0; l < depth; l += kRowBand) {
    const int count = std::min(kRowBand, depth - l);
    const T* band[kRowBand];
    if (stored.isPlain(kDtype<T>)) {
      const T* const first = static_cast<const T*>(stored.values.at(from + l, patch.left));
      for (int j = 0; j < count; ++j) band[j] = first + j * stored.values.rowStride;
    } else {
      for (int j = 0; j < count; ++j)
        band[j] = fetch(stored, from + l + j, patch.left, patch.columns, spare + j * patch.pitch);
    }
    // The processor follows long rows by itself, but not a walk across short ones.
    const bool ahead = patch.columns * sizeof(T) < kAheadBytes / 2 && stored.isPlain(kDtype<T>);
    for (int r = 0; r < patch.rows; ++r) {
      T weights[kRowBand];
      addWeighted(fetch(p.left, patch.top + r, from + l, count, weights), band, count, 0,
                  patch.columns, ahead && r == 0 ? kRowBand * stored.values.rowStride : 0,
                  totals + r * patch.pitch);
    }
  }
  for (int i = 0; i < area; ++i) step.sums[i] += totals[i];
}
