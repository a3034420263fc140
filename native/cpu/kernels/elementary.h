// exp, log and the sine on vectors, each within about one unit in the last place, and what is made
// of them. A lane's result does not depend on its neighbours. Part of body.h.
#pragma once

#include "native/cpu/kernels/vector.h"

template <class T>
struct Format {
  static constexpr int kFraction = std::numeric_limits<T>::digits - 1;
  static constexpr int kBias = std::numeric_limits<T>::max_exponent - 1;
  // From here to twice as much, a number's low bits are an integer's.
  static constexpr T kIntegers = uint64_t{1} << kFraction;
  // ln 2, the first part short enough that its product with an exponent is exact.
  static constexpr T kLn2High = sizeof(T) == 4 ? 0x1.62e4p-1 : 0x1.62e42feep-1;
  static constexpr T kLn2Low = sizeof(T) == 4 ? 0x1.7f7d1cp-20 : 0x1.a39ef35793c76p-33;
};

template <class T>
BATCHLIN_INLINE Bits<T> bitsOf(Vector<T> x) {
  return reinterpret_cast<Bits<T>>(x);
}

template <class T>
BATCHLIN_INLINE Vector<T> fromBits(Bits<T> bits) {
  return reinterpret_cast<Vector<T>>(bits);
}

// Of integers below kIntegers.
template <class T>
BATCHLIN_INLINE Vector<T> fromInteger(Bits<T> integer) {
  const Vector<T> offset = Isa<T>::splat(Format<T>::kIntegers);
  return fromBits<T>(integer | bitsOf<T>(offset)) - offset;
}

// The sum of coefficient(i) (-x)^(i - First), for i from First to Last, by Horner's rule.
template <class T, double (*coefficient)(int), int First, int Last>
BATCHLIN_INLINE Vector<T> alternatingSeries(Vector<T> x) {
  constexpr T kOwn = static_cast<T>(coefficient(First));
  if constexpr (First == Last) {
    return Isa<T>::splat(kOwn);
  } else {
    return Isa<T>::subtractProduct(Isa<T>::splat(kOwn), x,
                                   alternatingSeries<T, coefficient, First + 1, Last>(x));
  }
}

constexpr double overFactorial(int i) {
  double factorial = 1;
  for (; i > 1; --i) factorial *= i;
  return 1 / factorial;
}
constexpr double overOddFactorial(int i) { return overFactorial(2 * i + 1); }
constexpr double twiceOverOdd(int i) { return 2.0 / (2 * i + 1); }

template <class T>
BATCHLIN_INLINE Vector<T> exponential(Vector<T> x) {
  using I = Isa<T>;
  using F = Format<T>;
  constexpr T kVanishing = sizeof(T) == 4 ? -104 : -746, kOverflowing = sizeof(T) == 4 ? 89 : 710;
  // Adding this rounds to an integer n, and leaves n plus twice the bias in the low bits.
  constexpr T kRounder = T{1.5} * F::kIntegers + 2 * F::kBias;
  // Many cores are slow to underflow, so a result of zero is not computed.
  const auto vanishes = x < kVanishing;
  x = vanishes ? Vector<T>{} : x;
  x = x > kOverflowing ? I::splat(kOverflowing) : x;
  const Vector<T> rounded =
      I::subtractProduct(I::splat(kRounder), x, I::splat(-std::numbers::log2e_v<T>));
  const Vector<T> n = rounded - kRounder;
  const Vector<T> r =
      I::subtractProduct(I::subtractProduct(x, n, I::splat(F::kLn2High)), n, I::splat(F::kLn2Low));
  constexpr int kLast = sizeof(T) == 4 ? 7 : 13;
  const Vector<T> rest = alternatingSeries<T, overFactorial, 2, kLast>(-r);
  const Vector<T> near1 = 1 + I::subtractProduct(r, -r * r, rest);
  // 2^n comes in two halves, as it may be out of range where the result is not.
  const Bits<T> both = bitsOf<T>(rounded), half = both >> 1;
  const Vector<T> result =
      near1 * fromBits<T>(half << F::kFraction) * fromBits<T>((both - half) << F::kFraction);
  return vanishes ? Vector<T>{} : result;
}

// ln(x) - shift ln 2, for a positive normal x. With x = 2^n (1 + f) and s = f / (2 + f), the
// logarithm of 1 + f is 2 atanh(s), which is summed so that its leading term is f itself.
template <class T>
BATCHLIN_INLINE Vector<T> logarithmOfNormal(Vector<T> x, Vector<T> shift) {
  using I = Isa<T>;
  using F = Format<T>;
  const Bits<T> one = bitsOf<T>(I::splat(1));
  const Bits<T> least = bitsOf<T>(I::splat(std::numbers::sqrt2_v<T> / 2));
  const Bits<T> exponent = (bitsOf<T>(x) + (one - least)) >> F::kFraction;
  const Vector<T> f = fromBits<T>(bitsOf<T>(x) - (exponent << F::kFraction) + one) - 1;
  const Vector<T> n = fromInteger<T>(exponent) - (shift + T{F::kBias});
  const Vector<T> s = f / (2 + f), square = s * s;
  constexpr int kLast = sizeof(T) == 4 ? 4 : 10;
  const Vector<T> excess =
      I::subtractProduct(f, square, alternatingSeries<T, twiceOverOdd, 1, kLast>(-square));
  const Vector<T> small = I::subtractProduct(n * F::kLn2Low, s, excess);
  return I::subtractProduct(f + small, n, I::splat(-F::kLn2High));
}

template <class T>
BATCHLIN_INLINE Vector<T> logarithm(Vector<T> x) {
  using I = Isa<T>;
  using Limits = std::numeric_limits<T>;
  const auto subnormal = x < Limits::min();
  Vector<T> result =
      logarithmOfNormal<T>(x * (subnormal ? I::splat(Format<T>::kIntegers) : I::splat(1)),
                           subnormal ? I::splat(Format<T>::kFraction) : Vector<T>{});
  result = x < Limits::infinity() ? result : x;
  result = x < 0 ? I::splat(Limits::quiet_NaN()) : result;
  return x == 0 ? I::splat(-Limits::infinity()) : result;
}

template <class T>
BATCHLIN_INLINE Vector<T> exponentialLessOne(Vector<T> x) {
  constexpr T kNear = 0.7;  // Beyond it, the subtraction loses a bit at most.
  constexpr int kLast = sizeof(T) == 4 ? 9 : 17;
  const Vector<T> series =
      Isa<T>::subtractProduct(x, -x * x, alternatingSeries<T, overFactorial, 2, kLast>(-x));
  const Vector<T> result = x * x < kNear * kNear ? series : exponential<T>(x) - 1;
  return x == 0 ? x : result;
}

// The logarithm of the rounded sum, corrected to first order for that rounding.
template <class T>
BATCHLIN_INLINE Vector<T> logarithmOfOnePlus(Vector<T> x) {
  const Vector<T> sum = 1 + x, correction = (x - (sum - 1)) / sum;
  const Vector<T> result =
      logarithm<T>(sum) + (correction == correction ? correction : Vector<T>{});
  return x == 0 ? x : result;
}

template <class T>
BATCHLIN_INLINE Vector<T> hyperbolicTangent(Vector<T> x) {
  const Vector<T> t = exponentialLessOne<T>(2 * (x < 0 ? x : -x)), negative = t / (t + 2);
  return x < 0 ? negative : x == 0 ? x : -negative;
}

// x / (1 + exp(-z)), as in native/core/map_functions.h.
template <class T>
BATCHLIN_INLINE Vector<T> logisticLanes(Vector<T> x, Vector<T> z) {
  const Vector<T> small = exponential<T>(z < 0 ? z : -z);
  return (z < 0 ? x * small : x) / (1 + small);
}

// For angles from -π/2 to π/2.
BATCHLIN_INLINE Vector<double> sine(Vector<double> angle) {
  const Vector<double> square = angle * angle;
  return Isa<double>::subtractProduct(angle, angle * square,
                                      alternatingSeries<double, overOddFactorial, 1, 10>(square));
}
