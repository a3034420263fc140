// The scalar arithmetic that the eigensolver's kernels share.
#pragma once

#include <limits>

#include "cuda/common/ptx.cuh"

namespace batchlin::cuda {

template <class T>
constexpr T kRoundoff = std::numeric_limits<T>::epsilon() / 2;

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

// These take normal numbers, are good to about a unit in the last place, and have no branches.
__device__ __forceinline__ float reciprocal(float x) { return roughReciprocal(x); }

__device__ __forceinline__ double reciprocal(double x) {
#ifdef __NVCC__
  double y;
  asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(y) : "d"(x));
  const double error = fma(-x, y, 1.0);
  return fma(y, fma(error, error, error), y);
#else
  return 1 / x;
#endif
}

template <class T>
__device__ __forceinline__ T inverseRoot(T x) {
  const T y = roughInverseRoot(x), error = fma(-x * y, y, T{1});
  return fma(y * error, sizeof(T) == 8 ? fma(T{0.375}, error, T{0.5}) : T{0.5}, y);
}

// The magnitude of x, and Inf for NaN, so that a maximum keeps it.
template <class T>
__device__ __forceinline__ T sizeOf(T x) {
  return x == x ? fabs(x) : std::numeric_limits<T>::infinity();
}

// The power of two that takes a matrix's largest magnitude into [1/2, 1).
template <class T>
class Scale {
 public:
  __device__ explicit Scale(T largest) : finite_(largest <= std::numeric_limits<T>::max()) {
    if (finite_) frexp(largest, &exponent_);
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

// I - tau v transpose(v) takes a column to (beta, 0, ...), with v = (1, its tail * factor).
template <class T>
struct Reflection {
  // In a scaled matrix, a tail of fewer squares is nothing, and its squares may have underflowed.
  static constexpr T kLeastSquares = sizeof(T) == 8 ? T(0x1p-900) : T(0x1p-100);

  T beta, tau = 0, factor = 0;

  __device__ Reflection(T head, T tailSquares) : beta(head) {
    if (tailSquares < kLeastSquares) return;
    const T squares = fma(head, head, tailSquares), inverse = inverseRoot(squares);
    const T rough = squares * inverse;
    const T norm = fma(fma(-rough, rough, squares), inverse / 2, rough), sum = fabs(head) + norm;
    const T over = reciprocal(sum);
    beta = -copysign(norm, head);
    tau = fma(fabs(head), inverse, T{1});
    factor = copysign(fma(fma(-sum, over, T{1}), over, over), head);
  }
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

// Over each `Lanes` adjacent lanes, which all get the same bits.
template <int Lanes = kWarpSize, class T, class Join = Plus>
__device__ __forceinline__ T foldLanes(T x, Join join = {}) {
#pragma unroll
  for (int step = Lanes / 2; step > 0; step /= 2) x = join(x, __shfl_xor_sync(kAllLanes, x, step));
  return x;
}

// Over a block of whole warps. `room` holds a number for each, and is free after the next barrier.
template <class T, class Join = Plus>
__device__ __forceinline__ T foldBlock(T x, T* room, Join join = {}) {
  x = foldLanes(x, join);
  if (laneId() == 0) room[threadIdx.x / kWarpSize] = x;
  __syncthreads();
  x = room[0];
#pragma unroll 4
  for (int warp = 1; warp < blockDim.x / kWarpSize; ++warp) x = join(x, room[warp]);
  return x;
}

}  // namespace batchlin::cuda
