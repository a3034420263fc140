// The folds of native/core/folds.h over a dense block, with one output in each float64 lane.
// Part of body.h.
#pragma once

#include "native/cpu/kernels/elementary.h"

// Rows that pass through a state while it is in registers. Each is a stream of its own to memory.
constexpr int kFoldBand = 8;

template <class T>
BATCHLIN_INLINE Vector<double> loadAsDoubles(const T* from, int count) {
  if constexpr (std::is_same_v<T, double>) {
    return load(from, count);
  } else {
    return Isa<double>::fromLowFloats(count >= kLanes<T> ? load(from)
                                                         : Isa<T>::loadFirst(from, count));
  }
}

// One pass over the block. That of LogSumExp follows one of Largest, whose rows are in `places`.
template <FoldKind Kind, class T>
void foldPass(const Terms<T>& terms, double* values, double* extras, const double* places) {
  using V = Vector<double>;
  // The roundings of a float64 LogSumExp, which every element of a softmax would share.
  constexpr bool kCompensates = Kind == FoldKind::LogSumExp && std::is_same_v<T, double>;
  alignas(kCacheLine) double losses[kBatch];
  for (int top = 0; top < terms.rows; top += kFoldBand) {
    const int bottom = std::min(top + kFoldBand, terms.rows);
    for (int c = 0; c < terms.columns; c += kLanes<double>) {
      V value = load(values + c), extra = load(extras + c);
      V lost = kCompensates && top > 0 ? load(losses + c) : V{};
      for (int row = top; row < bottom; ++row) {
        const T* const at = terms.data + row * terms.pitch + c;
        __builtin_prefetch(at + std::max<int64_t>(kFoldBand * terms.pitch, kAheadBytes / sizeof(T)),
                           0, kIntoLevel2);
        const V term = loadAsDoubles(at, terms.columns - c);
        if constexpr (Kind == FoldKind::Sum) {
          value += term;
        } else if constexpr (Kind == FoldKind::CompensatedSum) {
          const V sum = value + term, ofTerm = sum - value;
          extra += (value - (sum - ofTerm)) + (term - ofTerm);
          value = sum;
        } else if constexpr (Kind == FoldKind::Largest || Kind == FoldKind::Smallest) {
          // A NaN beats every number, and then nothing beats it.
          const auto beaten = value == value;
          const auto holds = Kind == FoldKind::Largest ? term <= value : term >= value;
          extra = holds ? extra : beaten ? Isa<double>::splat(row) : extra;
          value = holds ? value : beaten ? term : value;
        } else {
          const V share = exponential<double>(term == value ? V{} : term - value);
          const V added = load(places + c) == Isa<double>::splat(row) ? V{} : share;
          const V sum = extra + added, ofAdded = sum - extra;
          if (kCompensates) lost += (extra - (sum - ofAdded)) + (added - ofAdded);
          extra = sum;
        }
      }
      if (kCompensates) store(losses + c, lost);
      store(values + c, value);
      store(extras + c, kCompensates && bottom == terms.rows ? extra + lost : extra);
    }
  }
}

template <class T>
void foldColumns(FoldKind kind, const Terms<T>& terms, double* values, double* extras) {
  constexpr int W = kLanes<double>;
  const bool sums = kind == FoldKind::Sum || kind == FoldKind::CompensatedSum;
  const bool smallest = kind == FoldKind::Smallest;
  for (int c = 0; c < terms.columns; c += W) {
    store(values + c, Isa<double>::splat(sums ? 0 : smallest ? HUGE_VAL : -HUGE_VAL));
    store(extras + c, Vector<double>{});
  }
  if (kind == FoldKind::Sum) return foldPass<FoldKind::Sum>(terms, values, extras, nullptr);
  if (sums) return foldPass<FoldKind::CompensatedSum>(terms, values, extras, nullptr);
  if (smallest) return foldPass<FoldKind::Smallest>(terms, values, extras, nullptr);
  foldPass<FoldKind::Largest>(terms, values, extras, nullptr);
  if (kind == FoldKind::Largest) return;
  alignas(kCacheLine) double places[kBatch];
  for (int c = 0; c < terms.columns; c += W) {
    store(places + c, load(extras + c));
    store(extras + c, Vector<double>{});
  }
  foldPass<FoldKind::LogSumExp>(terms, values, extras, places);
}

// Transposes a vector's worth of rows at a time, which makes them columns.
template <class T>
void foldRows(FoldKind kind, const Terms<T>& terms, double* values, double* extras) {
  constexpr int W = kLanes<double>;
  alignas(kCacheLine) double strip[kLongestFoldedRow * W];
  for (int top = 0; top < terms.rows; top += W) {
    for (int c = 0; c < terms.columns; c += W) {
      Vector<double> tile[W];
      BATCHLIN_UNROLL
      for (int i = 0; i < W; ++i) {
        const T* const at = terms.data + std::min(top + i, terms.rows - 1) * terms.pitch + c;
        __builtin_prefetch(at + 2 * W * terms.pitch, 0, kIntoLevel2);
        tile[i] = loadAsDoubles(at, terms.columns - c);
      }
      transpose(tile);
      BATCHLIN_UNROLL
      for (int i = 0; i < W; ++i) store(strip + (c + i) * W, tile[i]);
    }
    foldColumns<double>(kind, {strip, W, terms.columns, W}, values + top, extras + top);
  }
}
