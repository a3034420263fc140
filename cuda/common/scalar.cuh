// Scalar arithmetic for the inner loops of factorisations, whose matrices are scaled first.
//
// The library's division and roots also test for subnormal numbers, which lengthens every step.
// These take normal numbers, are good to about a unit in the last place, and have no branches.
#pragma once

#include "cuda/common/ptx.cuh"

namespace batchlin::cuda {

template <class T>
constexpr T kEpsilon = sizeof(T) == 4 ? T(0x1p-23) : T(0x1p-52);
// A smaller sum of squares may have lost terms to underflow. Its root is far below the rounding.
template <class T>
constexpr T kFaintSquare = sizeof(T) == 4 ? T(0x1p-100) : T(0x1p-900);

__device__ __forceinline__ float reciprocal(float x) { return roughReciprocal(x); }

__device__ __forceinline__ double reciprocal(double x) {
  double y;
  asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(y) : "d"(x));
  const double miss = fma(-x, y, 1.0);
  return fma(y, fma(miss, miss, miss), y);
}

template <class T>
__device__ __forceinline__ T inverseRoot(T x) {
  const T y = roughInverseRoot(x), miss = fma(-x * y, y, T{1});
  return fma(y * miss, sizeof(T) == 8 ? fma(T{0.375}, miss, T{0.5}) : T{0.5}, y);
}

// I - tau v transpose(v), where v is 1 and then `scale` times a column's tail. It turns the column
// into beta and zeros. Where the tail is faint, it is the identity.
template <class T>
struct Householder {
  T tau, scale, beta;

  __device__ static Householder of(T head, T tailSquares) {
    const T squares = fma(head, head, tailSquares), inverse = inverseRoot(squares);
    const T rough = squares * inverse, norm = fma(fma(-rough, rough, squares), inverse / 2, rough);
    const T sum = fabs(head) + norm, over = reciprocal(sum);
    const T exact = sizeof(T) == 8 ? over : fma(fma(-sum, over, T{1}), over, over);
    const bool faint = tailSquares <= kFaintSquare<T>;
    return {faint ? 0 : fma(fabs(head), inverse, T{1}), faint ? 0 : copysign(exact, head),
            faint ? head : -copysign(norm, head)};
  }
};

}  // namespace batchlin::cuda
