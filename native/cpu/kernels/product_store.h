// Writes a finished patch of sums, with alpha, beta and the residual. Part of body.h.
#pragma once

#include "native/cpu/kernels/fetch.h"

// alpha * sum + beta * residual. The fused form is spelled out, so that an element's bits cannot
// depend on its lane.
template <class T>
class Scaling {
 public:
  BATCHLIN_INLINE Scaling(double alpha, double beta)
      : alpha_(static_cast<T>(alpha)), minusBeta_(static_cast<T>(-beta)) {}

  BATCHLIN_INLINE Vector<T> operator()(Vector<T> sum) const { return alpha_ * sum; }
  BATCHLIN_INLINE Vector<T> operator()(Vector<T> sum, Vector<T> residual) const {
    return Isa<T>::subtractProduct(alpha_ * sum, Isa<T>::splat(minusBeta_), residual);
  }

 private:
  T alpha_, minusBeta_;
};

// Whether T cannot hold alpha or beta, though it may well hold the result.
template <class T>
BATCHLIN_INLINE bool needsFloat64(double alpha, double beta) {
  return std::is_same_v<T, float> && (exceedsFloat32(alpha) || exceedsFloat32(beta));
}

// The same in float64, in place. `residual` may be null.
template <class T>
[[gnu::noinline]] void scaleInFloat64(double alpha, T* sums, double beta, const T* residual,
                                      int count) {
  for (int i = 0; i < count; ++i) {
    sums[i] = static_cast<T>(residual ? std::fma(beta, double{residual[i]}, alpha * sums[i])
                                      : alpha * sums[i]);
  }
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
  const bool inFloat64 = needsFloat64<T>(p.alpha, p.beta);
  const bool direct = p.dtype == kDtype<T> && p.outColumnStride == 1 && !inFloat64;
  const int columns = patch.columns;
  const Scaling<T> scaling(p.alpha, p.beta);
  alignas(kCacheLine) T spare[kMostPatchColumns];
  for (int r = 0; r < patch.rows; ++r, sums += patch.pitch) {
    const int64_t row = patch.top + r, at = row * p.outRowStride + patch.left * p.outColumnStride;
    const T* residual =
        p.residual.data ? fetch(p.residual, row, patch.left, columns, spare) : nullptr;
    T* const to = direct ? static_cast<T*>(p.out) + at : sums;
    if (inFloat64) scaleInFloat64(p.alpha, sums, p.beta, residual, columns);
    for (int c = 0; !inFloat64 && c < columns; c += kLanes<T>) {
      const Vector<T> sum = load(sums + c);
      store(to + c, residual ? scaling(sum, load(residual + c, columns - c)) : scaling(sum),
            columns - c);
    }
    if (!direct) storeStrided(sums, columns, p.out, p.dtype, at, p.outColumnStride);
  }
}
