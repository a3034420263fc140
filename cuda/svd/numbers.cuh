// Arithmetic of the SVD: scaling by powers of two, rotations, and sums over lanes.
//
// A matrix is first scaled so that its largest entry is in [1, 2). Thresholds are relative to that.
#pragma once

#include <climits>

#include "cuda/common/geometry.h"
#include "cuda/common/scalar.cuh"

namespace batchlin::cuda::singular {

template <class T>
__device__ __forceinline__ T* chipMemory() {
  extern __shared__ __align__(16) unsigned char chipBytes[];
  return reinterpret_cast<T*>(chipBytes);
}

template <class T>
__device__ __forceinline__ T notANumber() {
  return static_cast<T>(quietNaN());
}

// The larger magnitude, or NaN once either has been.
template <class T>
__device__ __forceinline__ T larger(T most, T x) {
  return fabs(x) > most || x != x ? fabs(x) : most;
}

// Without scalbn's branches. The power may be out of range, as long as its halves are not.
template <class T>
__device__ __forceinline__ T timesPowerOfTwo(T x, int exponent) {
  const auto power = [](int half) -> T {
    if constexpr (sizeof(T) == 4) return bitCast<float>((half + 127) << 23);
    return bitCast<double>(int64_t{half + 1023} << 52);
  };
  return x * power(exponent / 2) * power(exponent - exponent / 2);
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
    return finite() ? timesPowerOfTwo(x, -exponent()) : T(0);
  }
  template <class T>
  __device__ T restore(T x) const {
    return keep(timesPowerOfTwo(x, exponent()));
  }
  template <class T>
  __device__ T keep(T x) const {
    return finite() ? x : notANumber<T>();
  }
};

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

// Neighbouring numbers, which move sixteen bytes at a time.
template <class T, int Size>
struct alignas(Size > 1 ? 16 : sizeof(T)) Pack {
  static constexpr int kSize = Size;

  T v[Size];

  __device__ static Pack& at(T* first) { return *reinterpret_cast<Pack*>(first); }
  __device__ static const Pack& at(const T* first) { return *reinterpret_cast<const Pack*>(first); }

  __device__ void add(T factor, const Pack x) {
#pragma unroll
    for (int c = 0; c < Size; ++c) v[c] = fma(factor, x.v[c], v[c]);
  }
  __device__ T dot(const Pack& x, T sum) const {
#pragma unroll
    for (int c = 0; c < Size; ++c) sum = fma(v[c], x.v[c], sum);
    return sum;
  }
};

template <class T>
using Word = Pack<T, 16 / sizeof(T)>;

// The sum over each group of `width` neighbouring lanes, a power of two. The whole warp calls this.
template <class T>
__device__ __forceinline__ T sumOfLanes(T x, int width) {
#pragma unroll
  for (int step = kWarpSize / 2; step > 0; step /= 2) {
    if (step < width) x += __shfl_xor_sync(kAllLanes, x, step);
  }
  return x;
}

// The sum over the lanes that have the same place in their groups.
template <class T, int Size>
__device__ __forceinline__ Pack<T, Size> sumOfGroups(Pack<T, Size> x, int width) {
  for (int step = width; step < kWarpSize; step *= 2) {
#pragma unroll
    for (int c = 0; c < Size; ++c) x.v[c] += __shfl_xor_sync(kAllLanes, x.v[c], step);
  }
  return x;
}

}  // namespace batchlin::cuda::singular
