// One step of a product with few rows, as dot products with the right factor's rows.
//
// Nothing is packed, and the right factor is read once, in order. Each lane sums short runs from
// zero, as the panels do. Part of body.h.
#pragma once

#include "native/cpu/kernels/fetch.h"

// Rows of the right factor that share each load of the left.
constexpr int kDotBand = 4;

// totals[j] += left . band[j], lane by lane.
template <class T>
BATCHLIN_INLINE void addBand(const T* left, const T* const (&band)[kDotBand], int count,
                             Vector<T> (&totals)[kDotBand]) {
  using I = Isa<T>;
  // Two chains for each row hide the latency of the multiplier.
  constexpr int W = kLanes<T>, kRun = 16 * 2 * W;
  for (int l = 0; l < count;) {
    Vector<T> even[kDotBand] = {}, odd[kDotBand] = {};
    const int end = std::min(l + kRun, count);
    for (; l + 2 * W <= end; l += 2 * W) {
      const Vector<T> first = load(left + l), second = load(left + l + W);
      BATCHLIN_UNROLL
      for (int j = 0; j < kDotBand; ++j) {
        even[j] = I::subtractProduct(even[j], first, load(band[j] + l));
        odd[j] = I::subtractProduct(odd[j], second, load(band[j] + l + W));
      }
    }
    for (; l < end; l += W) {
      const Vector<T> rest = load(left + l, end - l);
      BATCHLIN_UNROLL
      for (int j = 0; j < kDotBand; ++j)
        even[j] = I::subtractProduct(even[j], rest, load(band[j] + l, end - l));
    }
    BATCHLIN_UNROLL
    for (int j = 0; j < kDotBand; ++j) totals[j] -= even[j] + odd[j];
  }
}

template <class T>
void addDots(const Product& p, const Patch& patch, Step<T>& step) {
  const int64_t from = step.from;
  const int depth = step.depth;
  T *const sums = step.sums, *const scratch = step.scratch;
  const T* left[kFewRows];
  for (int r = 0; r < patch.rows; ++r)
    left[r] = fetch(p.left, patch.top + r, from, depth, scratch + r * depth);

  alignas(kCacheLine) T spare[kDotBand][kPanelDepth];
  for (int c = 0; c < patch.columns; c += kDotBand) {
    const int width = std::min(kDotBand, patch.columns - c);
    Vector<T> totals[kFewRows][kDotBand];
    for (int r = 0; r < patch.rows; ++r) {
      for (Vector<T>& total : totals[r]) total = Vector<T>{};
    }
    for (int l = 0; l < depth; l += kPanelDepth) {
      const int count = std::min(kPanelDepth, depth - l);
      const T* band[kDotBand];
      for (int j = 0; j < kDotBand; ++j) {
        const int64_t row = patch.left + c + j;
        band[j] = j < width ? fetch(p.right, row, from + l, count, spare[j],
                                    row + kDotBand < p.n ? kDotBand : 0)
                            : band[0];
      }
      for (int r = 0; r < patch.rows; ++r) addBand(left[r] + l, band, count, totals[r]);
    }
    for (int r = 0; r < patch.rows; ++r) {
      for (int j = 0; j < width; ++j) sums[r * patch.pitch + c + j] += sumOfLanes<T>(totals[r][j]);
    }
  }
}
