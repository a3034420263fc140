// The scaling of solve/system.h's tiny columns, with a column in each lane. Part of body.h.
#pragma once

#include "native/cpu/kernels/vector.h"

// Scales up the tiny ones of the columns whose n rows are `step` apart, until `undo`.
template <class T>
class TinyColumns {
 public:
  BATCHLIN_INLINE void scale(T* x, int n, int step) {
    const Vector<T> none{}, one = Isa<T>::splat(1);
    Vector<T> largest = sizeAt(x);
    any_ = false;
    // The first row nearly always settles it.
    if (sumOfLanes<T>(largest >= kTinyColumn<T> ? none : one) == 0) return;
    for (int i = 1; i < n; ++i) {
      const Vector<T> size = sizeAt(x + i * step);
      largest = size > largest ? size : largest;
    }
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
  BATCHLIN_INLINE static Vector<T> sizeAt(const T* row) {
    const Vector<T> value = load(row);
    return value < 0 ? -value : value;
  }

  BATCHLIN_INLINE static void multiply(T* x, int n, int step, Vector<T> factors) {
    for (int i = 0; i < n; ++i) store(x + i * step, load(x + i * step) * factors);
  }

  bool any_ = false;
  T inverses_[kLanes<T>] = {};
};
