// The scaling of solve/system.h's tiny columns, with a column in each lane. Part of body.h.
#pragma once

#include "native/cpu/kernels/vector.h"

// Scales up the tiny ones of the columns whose n rows are `step` apart, until `undo`.
template <class T>
class TinyColumns {
 public:
  BATCHLIN_INLINE void scale(T* x, int n, int step) {
    Vector<T> largest{};
    for (int i = 0; i < n; ++i) {
      const Vector<T> value = load(x + i * step), size = value < 0 ? -value : value;
      largest = size > largest ? size : largest;
    }
    const Vector<T> none{}, one = Isa<T>::splat(1);
    const Vector<T> tiny = largest < kTinyColumn<T> ? largest > 0 ? one : none : none;
    any_ = sumOfLanes<T>(tiny) != 0;
    if (!any_) return;
    const Vector<T> scales = tiny > 0 ? Isa<T>::splat(kColumnScale<T>) : one;
    store(inverses_, 1 / scales);
    multiply(x, n, step, scales);
  }

  BATCHLIN_INLINE void undo(T* x, int n, int step) const {
    if (any_) multiply(x, n, step, load(inverses_));
  }

 private:
  BATCHLIN_INLINE static void multiply(T* x, int n, int step, Vector<T> factors) {
    for (int i = 0; i < n; ++i) store(x + i * step, load(x + i * step) * factors);
  }

  bool any_ = false;
  T inverses_[kLanes<T>] = {};
};
