// The gate's activations. Both are x / (1 + exp(-z)): z = x for silu, and a cubic in x for gelu.
//
// The exponential multiplies the relative error of z by |z|, so z is kept more precise than the
// result, and the rest is done in float64. Only exp(-|z|) is formed, so nothing overflows. Part of
// body.h.
#pragma once

#include "native/cpu/kernels/vector.h"

template <class Real>
BATCHLIN_INLINE Real geluExponent(Real x) {
  constexpr Real kRootOf8OverPi = 1.59576912160573071175978423973752747L, kCubic = 0.044715L;
  return kRootOf8OverPi * x * (1 + kCubic * x * x);
}

// Taylor's series for exp(r) up to the power Last, by Horner's rule.
template <int Last, int Term = 0>
BATCHLIN_INLINE Vector<double> exponentialSeries(Vector<double> r, double coefficient = 1) {
  if constexpr (Term == Last) {
    return Isa<double>::splat(coefficient);
  } else {
    return coefficient + r * exponentialSeries<Last, Term + 1>(r, coefficient / (Term + 1));
  }
}

// x / (1 + exp(-z - excess)), to the accuracy of T. `excess` is below the last place of z.
template <class T>
BATCHLIN_INLINE Vector<double> timesSigmoid(Vector<double> x, Vector<double> z,
                                            Vector<double> excess) {
  using V = Vector<double>;
  typedef uint64_t Bits __attribute__((vector_size(sizeof(V))));
  constexpr double kLn2High = 0x1.62e42feep-1, kLn2Low = 0x1.a39ef35793c76p-33;
  constexpr double kVanishing = -760;  // Below it, even x exp(z) rounds to zero.
  // Adding this rounds to an integer, and leaves in the low bits the exponent field of that power
  // of two times 2^128. That factor keeps the exponential normal until x has been multiplied in.
  constexpr double kRounder = 0x1.8p52 + 1023 + 128, kDrop = 0x1p-128;

  const auto negative = z < 0;
  const V t = negative ? z : -z;
  const V rounded = t * std::numbers::log2e + kRounder, n = rounded - kRounder;
  const V r = t - n * kLn2High - n * kLn2Low + (negative ? excess : -excess);
  const V power = reinterpret_cast<V>(reinterpret_cast<Bits>(rounded) << 52);
  const V scaled = t > kVanishing ? exponentialSeries < sizeof(T) == 4 ? 7 : 13 > (r)*power : V{};
  return (negative ? x * scaled * kDrop : x) / (1 + scaled * kDrop);
}

// to = act(gate), to the accuracy of T, for at most kPanelDepth elements. `to` may be `gate`, and
// has room for whole vectors.
template <class T>
void activate(Activation activation, const double* gate, int count, double* to) {
  constexpr int W = kLanes<double>;
  double exponents[kPanelDepth], excesses[kPanelDepth];
  const bool gelu = activation == Activation::Gelu, split = gelu && std::is_same_v<T, double>;
  if (split) {
    for (int i = 0; i < count; ++i) {
      const long double z = geluExponent<long double>(gate[i]);
      exponents[i] = static_cast<double>(z);
      excesses[i] = static_cast<double>(z - exponents[i]);
    }
  } else if (gelu) {
    for (int i = 0; i < count; ++i) exponents[i] = geluExponent(gate[i]);
  }
  for (int i = 0; i < count; i += W) {
    const Vector<double> x = load(gate + i, count - i);
    const Vector<double> z = gelu ? load(exponents + i, count - i) : x;
    store(to + i, timesSigmoid<T>(x, z, split ? load(excesses + i, count - i) : Vector<double>{}));
  }
}
