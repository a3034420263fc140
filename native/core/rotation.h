// The rotations that fold a vector x into a column of a Cholesky factor, for both back ends.
//
// An update uses Givens rotations. A downdate uses hyperbolic ones in the mixed form, which takes
// the new x from the new column, and is stable where the direct form is not.
//
// Nothing here tests for failure. A pivot that is lost stays zero or not finite, and spoils only
// later columns, so the first such element of the final diagonal gives `info`.
#pragma once

#include <cmath>
#include <limits>

#include "native/core/shared.h"

namespace batchlin {

template <class T>
struct alignas(16) Rotation {
  T ofColumn, ofVector;  // The new column's shares of the old one and of x.
  T cosine, sine;

  // For a row below the pivot.
  BATCHLIN_SHARED void apply(T& l, T& x, bool downdate) const {
    const T rotated = ofColumn * l + ofVector * x;
    x = cosine * x - sine * (downdate ? rotated : l);
    l = rotated;
  }
};

// The rotation that clears the x of the pivot's row. It replaces the pivot, which may be negative.
template <class T>
BATCHLIN_SHARED inline Rotation<T> eliminate(T& pivot, T x, bool downdate) {
  const T old = pivot;
  if (downdate) {
    const T sine = x / std::fabs(old), cosine = std::sqrt(1 - sine * sine), growth = 1 / cosine;
    pivot = std::fabs(old) * cosine;
    return {std::copysign(growth, old), -sine * growth, cosine, sine};
  }
  using Limits = std::numeric_limits<T>;
  const T square = old * old + x * x;
  const bool inRange = square >= Limits::min() / Limits::epsilon() && square <= Limits::max();
  pivot = inRange ? std::sqrt(square) : std::hypot(old, x);
  // A later vector may yet fill a pivot of zero.
  if (pivot == 0) return {1, 0, 1, 0};
  const T cosine = old / pivot, sine = x / pivot;
  return {cosine, sine, cosine, sine};
}

template <class T>
BATCHLIN_SHARED inline bool isLost(T pivot) {
  return !(pivot > 0 && pivot <= std::numeric_limits<T>::max());
}

}  // namespace batchlin
