// Sums that carry their own rounding errors, and the exponential and logarithm that go with them.
// They give float32 work about twice its precision without FP64, which most cards run slowly.
#pragma once

#include "cuda/common/ptx.cuh"
#include "cuda/strided/polynomial.cuh"

namespace batchlin::cuda {

// The number high + low. Once `high` is infinite or NaN, `low` means nothing.
template <class T>
struct SumPair {
  T high = 0, low = 0;

  // By Knuth's two-sum.
  __device__ void add(T term) {
    const T sum = high + term, ofTerm = sum - high;
    low += (high - (sum - ofTerm)) + (term - ofTerm);
    high = sum;
  }

  __device__ void add(const SumPair& other) {
    add(other.high);
    low += other.low;
  }

  // Keeps `low` within the last place of `high`, so that its own errors stay of second order.
  __device__ void tidy() {
    const T sum = value();
    low -= sum - high;
    high = sum;
  }

  __device__ void scale(T factor) {
    high *= factor;
    low *= factor;
  }

  __device__ T value() const { return isfinite(low) ? high + low : high; }
};

// exp(x) as power * (1 + rest), for x up to 0. It is 0 below about -87.7, and for NaN.
struct Exponential {
  float power, rest;

  __device__ explicit Exponential(float x) {
    constexpr float kShifter = 0x1.8p23f + 127;  // Leaves a biased exponent in the lowest bits.
    x = fmaxf(x, -88);
    const float shifted = fmaf(x, 1.44269504f, kShifter), whole = shifted - kShifter;
    const float r = fmaf(whole, -1.42860677e-6f, fmaf(whole, -0.693145752f, x));
    power = bitCast<float>(bitCast<uint32_t>(shifted) << 23);
    // A minimax fit, good to 3e-9.
    rest = fmaf(
        r * r,
        polynomial(r, 0.499999934f, 0.166665205f, 0.0416683899f, 0.00836873558f, 0.00138145597f),
        r);
  }
};

// These take x up to 0, and count NaN as -Infinity.
__device__ __forceinline__ float decay(float x) {
  const Exponential e(x);
  return fmaf(e.power, e.rest, e.power);
}

__device__ __forceinline__ double decay(double x) { return x == x ? exp(x) : 0; }

// Multiplies by exp(x). The error shrinks with x, so many small steps do not add up to a large one.
__device__ __forceinline__ void decayBy(SumPair<float>& sum, float x) {
  const Exponential e(x);
  const float more = sum.high * e.rest;
  sum.low = fmaf(sum.low, e.rest, sum.low);
  sum.add(more);
  sum.scale(e.power);
}

__device__ __forceinline__ void decayBy(SumPair<double>& sum, double x) { sum.scale(decay(x)); }

// offset + ln(sum), for a finite offset and a sum of 1 or more.
__device__ __forceinline__ float addLog(float offset, const SumPair<float>& sum) {
  // sum.high is 2^exponent * (1 + f), with 1 + f within a factor of sqrt(2) of 1.
  const int bits = bitCast<int>(sum.high), exponent = (bits - 0x3f3504f3) >> 23;
  const float f = bitCast<float>(bits - (exponent << 23)) - 1;
  // ln(1 + f) is 2 atanh(s), of which f is exact and the rest is small.
  const float s = f * roughReciprocal(2 + f), square = s * s;
  const float rest = s * fmaf(square, polynomial(square, 2.f / 3, 2.f / 5, 2.f / 7, 2.f / 9), -f);
  SumPair<float> total{offset, fmaf(sum.low, roughReciprocal(sum.high), exponent * 1.42860677e-6f)};
  total.add(exponent * 0.693145752f);
  total.add(f);
  total.add(rest);
  return total.value();
}

__device__ __forceinline__ double addLog(double offset, const SumPair<double>& sum) {
  return offset + log1p((sum.high - 1) + sum.low);
}

}  // namespace batchlin::cuda
