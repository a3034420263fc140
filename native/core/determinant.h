// The product of a factorisation's pivots, with an exponent of its own so that it cannot overflow.
#pragma once

#include <cmath>
#include <cstdint>

#include "native/core/lu.h"
#include "native/core/shared.h"

namespace batchlin {

struct Determinant {
  double fraction = 1;  // NaN once a pivot is not finite.
  int64_t exponent = 0;

  // Before any pivot, for a matrix of order n that was multiplied by `scale`.
  template <class T>
  BATCHLIN_SHARED static Determinant start(int exchanges, T scale, int64_t n) {
    return {exchanges % 2 == 0 ? 1.0 : -1.0, scale == 1 ? 0 : -kFaintMatrixExponent<T> * n};
  }

  BATCHLIN_SHARED void multiply(double x) { fraction = moderate(fraction * moderate(x)); }

  BATCHLIN_SHARED friend Determinant operator*(Determinant a, const Determinant& b) {
    a.multiply(b.fraction);
    a.exponent += b.exponent;
    return a;
  }

  BATCHLIN_SHARED void store(const DeterminantResults& to, int64_t member) {
    constexpr double kLogOfTwo = 0.693147180559945309;
    constexpr int kPastRange = 4096;
    if (exponent != 0) fraction = split(fraction);
    if (to.value) {
      const int64_t most = exponent < kPastRange ? exponent : kPastRange;
      const int power = static_cast<int>(most > -kPastRange ? most : -kPastRange);
      // The sum turns -0 into 0.
      to.value[member] = (power == 0 ? fraction : std::ldexp(fraction, power)) + 0.0;
    }
    if (to.sign) to.sign[member] = fraction > 0 ? 1 : fraction < 0 ? -1 : fraction + 0.0;
    if (to.logAbs) to.logAbs[member] = std::log(std::fabs(fraction)) + exponent * kLogOfTwo;
  }

 private:
  BATCHLIN_SHARED double split(double x) {
    if (!std::isfinite(x)) return x - x;
    int power;
    x = std::frexp(x, &power);
    exponent += power;
    return x;
  }

  // The product of any two results is a normal number, or zero.
  BATCHLIN_SHARED double moderate(double x) {
    return std::fabs(x) > 0x1p-500 && std::fabs(x) < 0x1p500 ? x : split(x);
  }
};

}  // namespace batchlin
