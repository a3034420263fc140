// The secular equation of divide and conquer, with a root in each float64 lane. Part of body.h.
//
// A root is kept as its distance from the nearer pole, so that its difference from every pole has
// full relative accuracy. Each step fits the equation by a constant and the two poles around it.
#pragma once

#include "native/cpu/spectra/simd/arithmetic.h"

using Doubles = Vector<double>;
constexpr int kRoots = kLanes<double>;

// After this many steps every other one bisects, which ends within the limit.
constexpr int kFittedSteps = 16, kMostSteps = 160;

BATCHLIN_INLINE Doubles poleDifference(bool squared, Doubles a, Doubles b) {
  return squared ? (a - b) * (a + b) : a - b;
}

// Lanes past the end repeat the last, and so end when it does.
BATCHLIN_INLINE Doubles loadClamped(const double* from, int64_t first, int64_t end) {
  if (first + kRoots <= end) return load(from + first);
  const double count = static_cast<double>(end - first);
  return laneNumbers<double>() < count ? load(from + first) : splat(from[end - 1]);
}

template <class T, class Lanes>
BATCHLIN_INLINE void storeUpTo(T* to, Lanes lanes, int64_t count) {
  if (count >= kRoots) return void(__builtin_memcpy(to, &lanes, sizeof lanes));
  for (int lane = 0; lane < kRoots; ++lane) {
    if (lane < count) to[lane] = lanes[lane];
  }
}

// The terms of the poles below a root and of those above it, and their derivatives.
struct Terms {
  Doubles below = {}, above = {}, belowSlope = {}, aboveSlope = {};
};

// `index` has the lanes' roots, which are from `first` up to `end`. Each sum ends with its nearest.
BATCHLIN_INLINE Terms termsAt(const Secular& e, int64_t first, int64_t end, Doubles index,
                              Doubles origin, Doubles shift) {
  Terms sums;
  Doubles term, slope;
  const auto take = [&](int64_t i) __attribute__((always_inline)) {
    const Doubles ratio = e.z[i] / (poleDifference(e.squared, splat(e.poles[i]), origin) - shift);
    term = ratio * e.z[i];
    slope = ratio * ratio;
  };
  for (int64_t i = 0; i <= first; ++i) take(i), sums.below += term, sums.belowSlope += slope;
  for (int64_t i = e.count - 1; i >= end; --i)
    take(i), sums.above += term, sums.aboveSlope += slope;
  for (int64_t i = first + 1; i < end; ++i) {
    take(i);
    const auto isBelow = static_cast<double>(i) <= index;
    sums.below = isBelow ? sums.below + term : sums.below;
    sums.belowSlope = isBelow ? sums.belowSlope + slope : sums.belowSlope;
    sums.above = isBelow ? sums.above : sums.above + term;
    sums.aboveSlope = isBelow ? sums.aboveSlope : sums.aboveSlope + slope;
  }
  return sums;
}

// The x between 0 and `gap` with constant - near / x + far / (gap - x) = 0.
BATCHLIN_INLINE Doubles rootOfFit(Doubles constant, Doubles near, Doubles far, Doubles gap) {
  const Doubles rest = constant * gap + far, b = rest + near;
  const Doubles root = squareRoot((rest - near) * (rest - near) + 4 * near * far);
  return (b > 0 ? 2 * near * gap : b - root) / (b > 0 ? b + root : 2 * constant);
}

// `total` is the sum of z², which bounds the last root's distance from its pole.
inline bool findSomeRoots(const Secular& e, int64_t first, int64_t end, double total) {
  const Doubles zero = {}, one = splat(1.0), last = splat(e.count - 1.0);
  const Doubles unclamped = laneNumbers<double>() + static_cast<double>(first);
  const Doubles index = unclamped < end - 1.0 ? unclamped : splat(end - 1.0);
  const int64_t next = std::min(first + 1, e.count - 1), nextEnd = std::min(end + 1, e.count);
  const Doubles lower = loadClamped(e.poles, first, end),
                upper = loadClamped(e.poles, next, nextEnd);
  const Doubles gap = index < last ? poleDifference(e.squared, upper, lower) : splat(4 * total);

  // The middle of the gap says which pole is the nearer. From then on `t` is the distance from
  // that, and `side` turns the equation so that it rises with t.
  Doubles t = gap / 2;
  Terms sums = termsAt(e, first, end, index, lower, t);
  const Doubles side = 1 + sums.below + sums.above < 0 ? -one : one;
  const Doubles origin = side > 0 ? lower : upper;
  const Doubles z = side > 0 ? loadClamped(e.z, first, end) : loadClamped(e.z, next, nextEnd);
  const Doubles weight = z * z;
  Doubles f = side * (1 + sums.below + sums.above), high = t;
  Doubles low = weight * t / (2 * (f * t + weight));

  // 1 where the nearer pole is fitted with its own weight, and 0 where with that of its whole side.
  Doubles ownWeight = index < last ? one : zero, open = one;
  for (int step = 0; step < kMostSteps; ++step) {
    const Doubles allowed = e.tolerance * (1 + sums.above - sums.below);
    open = magnitude(f) > allowed ? open : zero;
    open = high - low > 2 * kEpsilon<double> * high ? open : zero;
    if (lanesBelow(zero, open) == 0) {
      storeUpTo(e.origins + first, origin, end - first);
      storeUpTo(e.shifts + first, side * t, end - first);
      return true;
    }

    const Doubles slope = sums.belowSlope + sums.aboveSlope, inverse = 1 / t;
    const Doubles ownSlope = weight * inverse * inverse;
    const Doubles nearSlope = ownWeight > 0 ? ownSlope
                              : side > 0    ? sums.belowSlope
                                            : sums.aboveSlope;
    const Doubles farSlope = ownWeight > 0 ? larger(slope - ownSlope, zero)
                             : side > 0    ? sums.aboveSlope
                                           : sums.belowSlope;
    const Doubles rest = gap - t;
    Doubles x = rootOfFit(f + t * nearSlope - rest * farSlope, t * (t * nearSlope),
                          rest * (rest * farSlope), gap);
    const bool bisects = step >= kFittedSteps && step % 2 == 0;
    Doubles inside = x > low ? one : zero;
    inside = x < high ? inside : zero;
    if (bisects || lanesBelow(inside, open) != 0) {
      x = (bisects ? zero : inside) > 0 ? x : squareRoot(low) * squareRoot(high);
    }
    t = open > 0 ? x : t;

    sums = termsAt(e, first, end, index, origin, side * t);
    const Doubles before = f;
    f = side * (1 + sums.below + sums.above);
    low = f < 0 ? t : low;
    high = f < 0 ? high : t;
    // A fit that creeps up from one side gives way to the other kind.
    ownWeight = 10 * f * before > before * before ? 1 - ownWeight : ownWeight;
  }
  return false;
}

inline bool findRoots(const Secular& equation, int64_t first, int64_t end) {
  const Secular e = equation;
  double total = 0;
  for (int64_t i = 0; end == e.count && i < e.count; ++i) total += e.z[i] * e.z[i];
  bool found = true;
  for (; first < end; first += kRoots) {
    found &= findSomeRoots(e, first, std::min(first + kRoots, end), total);
  }
  return found;
}

inline void mendWeights(const Secular& equation, int64_t first, int64_t end, double* z) {
  const Secular e = equation;
  for (; first < end; first += kRoots) {
    const Doubles pole = loadClamped(e.poles, first, end);
    Doubles product = splat(1.0);
    for (int64_t j = 0; j < e.count; ++j) {
      const Doubles toRoot = poleDifference(e.squared, splat(e.origins[j]), pole) + e.shifts[j];
      const Doubles toPole = poleDifference(e.squared, splat(e.poles[j]), pole);
      product *= toRoot / (toPole == 0 ? splat(1.0) : toPole);
    }
    const Doubles size = squareRoot(product);
    storeUpTo(z + first, loadClamped(e.z, first, end) < 0 ? -size : size, end - first);
  }
}

template <class T>
void formVectors(const Secular& equation, int64_t first, int64_t end,
                 const SecularVectors<T>& vectors) {
  typedef T Narrowed __attribute__((vector_size(kRoots * sizeof(T))));
  const Secular e = equation;
  const SecularVectors<T> v = vectors;
  for (; first < end; first += kRoots) {
    const Doubles origin = loadClamped(e.origins, first, end);
    const Doubles shift = loadClamped(e.shifts, first, end);
    const auto entry = [&](int64_t i) __attribute__((always_inline)) {
      if (i == v.minusOne) return splat(-1.0);
      return v.numerators[i] / (poleDifference(e.squared, splat(v.poles[i]), origin) - shift);
    };
    Doubles squares = {};
    for (int64_t i = 0; i < e.count; ++i) {
      const Doubles x = entry(i);
      squares += x * x;
    }
    const Doubles factor = 1 / squareRoot(squares);
    for (int64_t i = 0; i < e.count; ++i) {
      const auto x = __builtin_convertvector(entry(i) * factor, Narrowed);
      storeUpTo(v.entries + i * v.pitch + first, x, end - first);
    }
  }
}
