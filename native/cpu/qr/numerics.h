// The scale of a column and the reflection that clears it, in every lane. Part of body.h.
//
// Q does not change when a column is scaled. So each is first brought to about 2^kSize, where no
// sum of squares overflows, and what underflows is far below the column's rounding.
#pragma once

#include "native/cpu/kernels/vector.h"

template <class T>
constexpr T kNegligible = sizeof(T) == 4 ? 0x1p-100 : 0x1p-900;

template <class T>
BATCHLIN_INLINE Vector<T> splat(T value) {
  return value - Vector<T>{};
}

template <class T>
BATCHLIN_INLINE Bits<T> signOf(Vector<T> x) {
  return Bits<T>(x) & Bits<T>(splat(-T{0}));
}

// The greatest power of two in each lane's numbers, which is Inf if one is not finite.
template <class T>
struct ColumnScale {
  Vector<T> greatest{};

  BATCHLIN_INLINE void add(Vector<T> x) {
    const auto power = Vector<T>(Bits<T>(x) & Bits<T>(splat(std::numeric_limits<T>::infinity())));
    greatest = power > greatest ? power : greatest;
  }

  // NaN for a column that is not finite.
  BATCHLIN_INLINE Vector<T> back() const {
    constexpr T kInverseSize = sizeof(T) == 4 ? 0x1p-32 : 0x1p-256;
    const Vector<T> least = splat(std::numeric_limits<T>::min() / kInverseSize);
    return (greatest > least ? greatest : least) * kInverseSize + (greatest - greatest);
  }
};

// I - tau v transpose(v), where v is 1 and then `toUnit` times the rest of the column. It takes the
// column to (beta, 0, ..., 0). Where nothing is to clear it is the identity.
template <class T>
struct Reflection {
  Vector<T> beta, tau, toUnit;

  BATCHLIN_INLINE Reflection(Vector<T> first, Vector<T> squaresBelow) {
    const auto isClear = squaresBelow < kNegligible<T>;
    const Vector<T> length = Isa<T>::sqrt(first * first + squaresBelow);
    const auto along = Vector<T>(Bits<T>(length) | signOf<T>(first));
    const Vector<T> head = first + along;
    beta = isClear ? first : -along;
    tau = isClear ? first - first : head / along;
    toUnit = isClear ? Vector<T>{} : 1 / head;
  }
};
