// The vector types, and arithmetic on their lanes. Part of body.h.
#pragma once

template <class T>
struct Isa {
  typedef T Vector __attribute__((vector_size(kVectorBytes)));
  using Word = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  typedef Word Bits __attribute__((vector_size(kVectorBytes)));
};

#include "native/cpu/kernels/vector.h"

template <class T>
constexpr T kEpsilon = std::numeric_limits<T>::epsilon();

template <class T>
BATCHLIN_INLINE Vector<T> splat(T value) {
  return value - Vector<T>{};
}

template <class V>
BATCHLIN_INLINE V larger(V a, V b) {
  return a > b ? a : b;
}

template <class V>
BATCHLIN_INLINE V smaller(V a, V b) {
  return a < b ? a : b;
}

template <class V>
BATCHLIN_INLINE V magnitude(V x) {
  return larger(x, -x);
}

// A bit for each lane in which a < b, where both are finite.
template <class V>
BATCHLIN_INLINE uint32_t lanesBelow(V a, V b) {
  return negativeLanes(a < b ? V{} - 1 : V{});
}

// The greatest power of two up to x, or 1 for 0. x is finite and not negative. If it is subnormal,
// the result is the least normal number.
template <class T>
BATCHLIN_INLINE Vector<T> powerOfTwoBelow(Vector<T> x) {
  const Vector<T> normal = larger(x, splat(std::numeric_limits<T>::min()));
  const auto exponent = Bits<T>(splat(std::numeric_limits<T>::infinity()));
  return x > 0 ? Vector<T>(Bits<T>(normal) & exponent) : splat<T>(1);
}
