// Writes a finished patch of sums, with alpha, beta and the residual. Part of body.h.
#pragma once

#include "native/cpu/kernels/fetch.h"

// The fused form is spelled out, so that an element's bits cannot depend on its lane.
template <class T>
BATCHLIN_INLINE Vector<T> withResidual(Vector<T> scaled, double beta, Vector<T> residual) {
  return Isa<T>::subtractProduct(scaled, Isa<T>::splat(static_cast<T>(-beta)), residual);
}

// Writes to `out`, which holds either T or float16, from its element `at`.
template <class T>
void storeStrided(const T* from, int count, void* out, Dtype dtype, int64_t at, int64_t stride) {
  for (int i = 0; i < count; ++i, at += stride) {
    if (dtype == Dtype::Float16) {
      static_cast<uint16_t*>(out)[at] = toHalf(static_cast<float>(from[i]));
    } else {
      static_cast<T*>(out)[at] = from[i];
    }
  }
}

template <class T>
void storePatch(const Product& p, const Patch& patch, T* sums) {
  const bool direct = p.dtype == kDtype<T> && p.outColumnStride == 1;
  const int columns = patch.columns;
  const T alpha = static_cast<T>(p.alpha);
  const double beta = p.beta;
  alignas(kCacheLine) T spare[kMostPatchColumns];
  for (int r = 0; r < patch.rows; ++r, sums += patch.pitch) {
    const int64_t row = patch.top + r, at = row * p.outRowStride + patch.left * p.outColumnStride;
    const T* residual =
        p.residual.data ? fetch(p.residual, row, patch.left, columns, spare) : nullptr;
    T* const to = direct ? static_cast<T*>(p.out) + at : sums;
    for (int c = 0; c < columns; c += kLanes<T>) {
      const Vector<T> x = alpha * load(sums + c);
      store(to + c, residual ? withResidual<T>(x, beta, load(residual + c, columns - c)) : x,
            columns - c);
    }
    if (!direct) storeStrided(sums, columns, p.out, p.dtype, at, p.outColumnStride);
  }
}
