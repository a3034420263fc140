// The scalar arithmetic that the eigensolver's kernels share.
#pragma once

#include <limits>

#include "cuda/common/scalar.cuh"

namespace batchlin::cuda::eigen {

template <class T>
constexpr T kRoundoff = kEpsilon<T> / 2;

// Sixteen bytes, which move in one instruction.
template <class T>
struct alignas(16) Word {
  static constexpr int kSize = 16 / sizeof(T);
  T v[kSize];
};

template <class T>
__device__ __forceinline__ Word<T>& wordAt(T* first) {
  return *reinterpret_cast<Word<T>*>(first);
}

template <class T>
__device__ __forceinline__ const Word<T>& wordAt(const T* first) {
  return *reinterpret_cast<const Word<T>*>(first);
}

template <class T>
__device__ __forceinline__ void addTo(Word<T>& sum, const Word<T>& x) {
#pragma unroll
  for (int e = 0; e < Word<T>::kSize; ++e) sum.v[e] += x.v[e];
}

template <class T>
__device__ __forceinline__ T addProducts(T sum, const Word<T>& x, const Word<T>& y) {
#pragma unroll
  for (int e = 0; e < Word<T>::kSize; ++e) sum = fma(x.v[e], y.v[e], sum);
  return sum;
}

// The magnitude of x, and Inf for NaN, so that a maximum keeps it.
template <class T>
__device__ __forceinline__ T sizeOf(T x) {
  return x == x ? fabs(x) : std::numeric_limits<T>::infinity();
}

// The power of two that takes a matrix's largest magnitude into [1/2, 1), or `headroom` bits
// below that.
template <class T>
class Scale {
 public:
  __device__ explicit Scale(T largest, int headroom = 0)
      : finite_(largest <= std::numeric_limits<T>::max()) {
    if (finite_) frexp(largest, &exponent_);
    exponent_ += headroom;
    // It may be out of range itself, but its halves are not.
    first_ = ldexp(T{1}, -exponent_ / 2), second_ = ldexp(T{1}, -exponent_ + exponent_ / 2);
  }

  __device__ bool finite() const { return finite_; }
  // A matrix that is not finite turns into zeros, on which no iteration takes a step.
  __device__ T apply(T x) const { return finite_ ? x * first_ * second_ : T{0}; }
  __device__ T undo(T x) const { return finite_ ? ldexp(x, exponent_) : T{quietNaN()}; }

 private:
  bool finite_;
  int exponent_ = 0;
  T first_, second_;
};

// Entry `index` of a triangle whose line i has i + 1 entries.
struct TrianglePlace {
  int line, along;

  __device__ explicit TrianglePlace(unsigned index) {
    line = static_cast<int>((sqrtf(8.0f * index + 1) - 1) / 2);
    const auto before = [&] { return int64_t{line} * (line + 1) / 2; };
    if (before() > index) --line;
    if (before() + line < index) ++line;
    along = static_cast<int>(index - before());
  }
};

struct Plus {
  template <class T>
  __device__ T operator()(T x, T y) const {
    return x + y;
  }
};

struct Larger {
  template <class T>
  __device__ T operator()(T x, T y) const {
    return x > y ? x : y;
  }
};

struct Smaller {
  template <class T>
  __device__ T operator()(T x, T y) const {
    return x < y ? x : y;
  }
};

struct Times {
  template <class T>
  __device__ T operator()(T x, T y) const {
    return x * y;
  }
};

// Over each `Lanes` adjacent lanes, which all get the same bits.
template <int Lanes = kWarpSize, class T, class Join = Plus>
__device__ __forceinline__ T foldLanes(T x, Join join = {}) {
#pragma unroll
  for (int step = Lanes / 2; step > 0; step /= 2) x = join(x, __shfl_xor_sync(kAllLanes, x, step));
  return x;
}

// Over a block of whole warps. `room` holds a number for each, and is free after the next barrier.
template <int MostWarps, class T, class Join = Plus>
__device__ __forceinline__ T foldBlock(T x, T* room, Join join = {}) {
  x = foldLanes(x, join);
  if (laneId() == 0) room[threadIdx.x / kWarpSize] = x;
  __syncthreads();
  x = room[0];
#pragma unroll
  for (int warp = 1; warp < MostWarps; ++warp) {
    if (warp * kWarpSize < blockDim.x) x = join(x, room[warp]);
  }
  return x;
}

}  // namespace batchlin::cuda::eigen
