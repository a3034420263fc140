// The scalar side of Householder QR: the scale of a column, and the sign of a row.
//
// Q does not change when a column is scaled. So each is first brought to about 2^Size, where no
// sum of squares overflows, and what underflows is far below the column's rounding.
#pragma once

#include "cuda/common/scalar.cuh"

namespace batchlin::cuda {

template <class T>
struct QrRange;

template <>
struct QrRange<float> {
  static constexpr int kBias = 127, kFractionBits = 23, kSize = 32;
  __device__ static unsigned high(float x) { return __float_as_uint(x); }
  __device__ static float fromHigh(unsigned bits) { return __uint_as_float(bits); }
};

template <>
struct QrRange<double> {
  static constexpr int kBias = 1023, kFractionBits = 20, kSize = 256;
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
template <class T, int Size = QrRange<T>::kSize>
class ColumnScale {
  using Range = QrRange<T>;

 public:
  __device__ explicit ColumnScale(unsigned magnitude) : field_(magnitude >> Range::kFractionBits) {}

  __device__ bool isFinite() const { return field_ <= 2 * Range::kBias; }
  __device__ T forward() const { return power(exponent()); }
  __device__ T back(bool staysScaled = false) const { return power(staysScaled ? 0 : -exponent()); }
  // Takes numbers to this scale from that of a part of the column.
  __device__ T from(ColumnScale part) const {
    return power(max(exponent() - part.exponent(), -Range::kBias));
  }
  __device__ int exponent() const { return min(Size + Range::kBias - field_, Range::kBias - 1); }

 private:
  __device__ T power(int exponent) const {
    return isFinite() ? Range::fromHigh((exponent + Range::kBias) << Range::kFractionBits)
                      : notANumber<T>();
  }

  int field_;
};

// With the sign of beta: see Reflectors in steps.h. A NaN beta makes it NaN.
template <class T>
__device__ __forceinline__ T signedTau(const Householder<T>& h) {
  return copysign(fma(h.beta, T{0}, h.tau), h.beta);
}

}  // namespace batchlin::cuda
