// Scalar arithmetic of the SVD: scaling by powers of two, reflectors and rotations.
//
// A matrix is first scaled so that its largest entry is in [1, 2). Thresholds are relative to that.
#pragma once

#include <climits>

#include "cuda/common/ptx.cuh"

namespace batchlin::cuda::singular {

template <class T>
constexpr T kEpsilon = sizeof(T) == 4 ? T(0x1p-23) : T(0x1p-52);
// A smaller sum of squares may have lost terms to underflow. Its root is far below the rounding.
template <class T>
constexpr T kFaintSquare = sizeof(T) == 4 ? T(0x1p-100) : T(0x1p-900);

template <class T>
__device__ __forceinline__ T notANumber() {
  return static_cast<T>(quietNaN());
}

// The larger magnitude, or NaN once either has been.
template <class T>
__device__ __forceinline__ T larger(T most, T x) {
  return fabs(x) > most || x != x ? fabs(x) : most;
}

// The size of a set of numbers, as a key that starts at 0 and that atomicMax merges.
struct Magnitude {
  static constexpr int kBias = 4096, kNotFinite = INT_MAX;

  int key;

  template <class T>
  __device__ static Magnitude of(T largest) {
    return {largest == 0 ? 0 : isfinite(largest) ? ilogb(largest) + kBias : kNotFinite};
  }

  __device__ bool finite() const { return key != kNotFinite; }
  // Zeros, which is also what stands in for numbers that are not all finite.
  __device__ bool blank() const { return key == 0 || !finite(); }
  __device__ int exponent() const { return blank() ? 0 : key - kBias; }

  template <class T>
  __device__ T reduce(T x) const {
    return finite() ? scalbn(x, -exponent()) : T(0);
  }
  template <class T>
  __device__ T restore(T x) const {
    return keep(scalbn(x, exponent()));
  }
  template <class T>
  __device__ T keep(T x) const {
    return finite() ? x : notANumber<T>();
  }
};

// I - tau v transpose(v), where v is 1 and then `scale` times the tail. It turns the head and the
// tail into beta and zeros.
template <class T>
struct Reflector {
  T tau, scale, beta;

  __device__ static Reflector of(T head, T tailSquares) {
    if (tailSquares <= kFaintSquare<T>) return {0, 0, head};
    const T beta = -copysign(sqrt(fma(head, head, tailSquares)), head);
    return {(beta - head) / beta, 1 / (head - beta), beta};
  }
};

// Of a normal number, to the last place or so.
template <class T>
__device__ __forceinline__ T inverseRoot(T x) {
  const T y = roughInverseRoot(x), miss = fma(-x * y, y, T(1));
  if constexpr (sizeof(T) == 4) return fma(T(0.5) * y, miss, y);
  return fma(y * miss, fma(T(0.375), miss, T(0.5)), y);
}

// Turns (f, g) into (r, 0).
template <class T>
struct Rotation {
  T c, s, r;

  __device__ static Rotation of(T f, T g) {
    const T squares = fma(f, f, g * g), inverse = inverseRoot(squares);
    const bool faint = squares <= kFaintSquare<T>;
    return {faint ? T(1) : f * inverse, faint ? T(0) : g * inverse, faint ? f : squares * inverse};
  }
};

// The sum over each run of `width` lanes, a power of two. The whole warp calls this.
template <class T>
__device__ __forceinline__ T sumOfLanes(T x, int width) {
  for (int step = width / 2; step > 0; step /= 2) x += __shfl_xor_sync(kAllLanes, x, step);
  return x;
}

}  // namespace batchlin::cuda::singular
