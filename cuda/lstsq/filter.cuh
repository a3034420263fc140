// Which singular values count in least squares, and what each one's component is multiplied by.
#pragma once

#include "cuda/lstsq/routes.h"
#include "cuda/svd/numbers.cuh"

namespace batchlin::cuda::singular {

// The ridge as a scaled matrix sees it. One that dwarfs the matrix may be out of the type's range,
// so the gains lack a factor of 2^-shift.
template <class T>
struct Damping {
  int shift;
  T ridge;

  __device__ Damping(const Filter<T>& filter, Magnitude a) {
    const int exponent = filter.ridge > 0 ? filter.ridgeExponent - 2 * a.exponent() : 0;
    shift = max(exponent, 0), ridge = scalbn(filter.ridge, exponent - shift);
  }

  // s / (s^2 + ridge)
  __device__ T gain(T s) const { return 1 / (scalbn(s, -shift) + ridge / s); }

  // The ridge is also the least squares of R under this multiple of the identity. In that order
  // the reflectors lose nothing of R, however large the multiple.
  __device__ T diagonal() const { return sqrt(scalbn(ridge, min(shift, kMostShift))); }
  // The right-hand side's entry there.
  __device__ T lift(T c) const { return scalbn(c, min(shift, kMostShift)); }

  // Whether a substitution gives the solution if R has full rank. The argument bounds the squared
  // norm of R's inverse.
  __device__ bool allowsSubstitution(T inverseSquares) const {
    return shift <= kMostShift && inverseSquares * kFaintSquare<T> < T(0.25);
  }

 private:
  static constexpr int kMostShift = 24;
};

// Whether bounds on the squared norms of R and of its inverse show that every value counts. The
// margin is for the rounding of both. Inf or NaN shows nothing.
template <class T>
__device__ __forceinline__ bool showsFullRank(T squares, T inverseSquares, T rcond) {
  constexpr T kMargin = 2;
  return kMargin * rcond * sqrt(squares) * sqrt(inverseSquares) < 1;
}

}  // namespace batchlin::cuda::singular
