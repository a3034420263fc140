// The scalar side of Householder QR: the scale of a column, and the reflection that clears it.
//
// Q does not change when a column is scaled. So each is first brought to about 2^kSize, where no
// sum of squares overflows, and what underflows is far below the column's rounding.
#pragma once

#include "cuda/common/ptx.cuh"

namespace batchlin::cuda {

template <class T>
struct QrRange;

template <>
struct QrRange<float> {
  static constexpr int kBias = 127, kFractionBits = 23, kSize = 32;
  static constexpr float kNegligible = 0x1p-100f;
  __device__ static unsigned high(float x) { return __float_as_uint(x); }
  __device__ static float fromHigh(unsigned bits) { return __uint_as_float(bits); }
};

template <>
struct QrRange<double> {
  static constexpr int kBias = 1023, kFractionBits = 20, kSize = 256;
  static constexpr double kNegligible = 0x1p-900;
  __device__ static unsigned high(double x) { return __double2hiint(x); }
  __device__ static double fromHigh(unsigned bits) { return __hiloint2double(bits, 0); }
};

// Orders numbers by size, with NaN above Inf.
template <class T>
__device__ __forceinline__ unsigned magnitudeOf(T x) {
  return QrRange<T>::high(x) & 0x7fffffffu;
}

template <class T>
__device__ __forceinline__ bool hasSignBit(T x) {
  return QrRange<T>::high(x) >> 31 != 0;
}

template <class T>
__device__ __forceinline__ T notANumber() {
  return QrRange<T>::fromHigh(0x7ff80000u);
}

// The power of two for a column whose greatest magnitude is given, and its inverse. Both are NaN
// for a column that is not finite.
template <class T>
class ColumnScale {
  using Range = QrRange<T>;

 public:
  __device__ explicit ColumnScale(unsigned magnitude) : field_(magnitude >> Range::kFractionBits) {}

  __device__ bool isFinite() const { return field_ <= 2 * Range::kBias; }
  __device__ T forward() const { return power(exponent()); }
  __device__ T back(bool staysScaled = false) const { return power(staysScaled ? 0 : -exponent()); }
  __device__ int exponent() const {
    return min(Range::kSize + Range::kBias - field_, Range::kBias - 1);
  }

 private:
  __device__ T power(int exponent) const {
    return isFinite() ? Range::fromHigh((exponent + Range::kBias) << Range::kFractionBits)
                      : notANumber<T>();
  }

  int field_;
};

// For normal numbers. The library's own also test for others, which lengthens every step.
__device__ __forceinline__ float normalRoot(float x) {
  const float inverse = roughInverseRoot(x), root = x * inverse;
  return fmaf(fmaf(-root, root, x), 0.5f * inverse, root);
}

__device__ __forceinline__ double normalRoot(double x) {
  const double rough = roughInverseRoot(x);
  const double inverse = fma(fma(-x * rough, rough, 1.0), 0.5 * rough, rough), root = x * inverse;
  return fma(fma(-root, root, x), 0.5 * inverse, root);
}

__device__ __forceinline__ float normalReciprocal(float x) {
  const float rough = roughReciprocal(x);
  return fmaf(fmaf(-x, rough, 1.0f), rough, rough);
}

__device__ __forceinline__ double normalReciprocal(double x) {
  const double root = roughInverseRoot(fabs(x)), rough = copysign(root * root, x);
  const double error = fma(-x, rough, 1.0);
  return fma(fma(error, error, error), rough, rough);
}

// I - gain u transpose(u), where u is the column with `head` in place of its first element. It
// takes the column to (beta, 0, ..., 0). Where nothing is to clear it is the identity, and `head`
// is 0.
template <class T>
struct Reflection {
  T beta, head;

  __device__ static Reflection of(T first, T squaresBelow) {
    const T beta = -copysign(normalRoot(fma(first, first, squaresBelow)), first);
    const bool isClear = squaresBelow < QrRange<T>::kNegligible;
    return {isClear ? first : beta, isClear ? T{0} : first - beta};
  }

  __device__ T gain() const { return head == 0 ? T{0} : normalReciprocal(-beta * head); }
  // Takes u to the v whose first element is 1.
  __device__ T toUnit() const { return head == 0 ? T{0} : normalReciprocal(head); }
  // The tau of that v, with the sign of beta: see Reflectors in steps.h. A NaN beta makes it NaN.
  __device__ T signedTau() const {
    return copysign(head == 0 ? 0 * beta : head * normalReciprocal(beta), beta);
  }
};

}  // namespace batchlin::cuda
