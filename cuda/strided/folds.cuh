// How the GPU's reductions combine terms, in the arithmetic of their own type.
//
// A fold is a state that starts with no terms. `add` takes a few at once, the i-th having the index
// first + i * step; a term of kPadding changes nothing. `merge` takes in another state, in any
// fixed order. These give the results that native/core/folds.h defines, to docs/tensors.md's
// bounds.
#pragma once

#include <algorithm>
#include <limits>

#include "cuda/strided/elements.cuh"
#include "cuda/strided/instructions.cuh"
#include "cuda/strided/pair.cuh"

namespace batchlin::cuda {

template <class T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();

// Powers of two with exponents up to this, of either sign, are normal numbers.
template <class T>
constexpr int kMostExponent = std::numeric_limits<T>::max_exponent - 2;

// The result of LogSumExp. See ReduceParams::sums.
template <class T>
struct Exponentials {
  T value, sum;
};

// What turns a fold into an element of the result.
template <class T>
struct Ending {
  Strided out;
  void* sums;
  T divisor;
  int epsExponent;
  T eps;  // Over 4^epsExponent.

  explicit Ending(const ReduceParams& params)
      : out(params.out),
        sums(params.sums),
        divisor(static_cast<T>(params.divisor())),
        epsExponent(params.eps > 0 ? std::clamp(std::ilogb(params.eps) / 2, -kMostExponent<T>,
                                                kMostExponent<T>)
                                   : -kMostExponent<T>),
        eps(static_cast<T>(std::ldexp(params.eps, -2 * epsExponent))) {}

  __device__ void store(int64_t offset, T value) const { storeElement(out, offset, value); }
  __device__ void store(int64_t offset, int32_t index) const {
    static_cast<int32_t*>(out.data)[offset] = index;
  }
  __device__ void store(int64_t offset, Exponentials<T> parts) const {
    store(offset, parts.value);
    if (sums) storeElement({sums, out.type}, offset, parts.sum);
  }

  __device__ T divided(T sum) const { return divisor == 1 ? sum : sum / divisor; }
};

namespace fold {

template <class T, int Count>
__device__ __forceinline__ T largestMagnitude(const T (&terms)[Count]) {
  T largest = fabs(terms[0]);
#pragma unroll
  for (int i = 1; i < Count; ++i) largest = fmax(largest, fabs(terms[i]));
  return largest;
}

template <int Sign, class T>
__device__ __forceinline__ T withSign(T x) {
  return Sign < 0 ? -x : x;
}

template <class Stored>
struct Sum {
  using T = Arithmetic<Stored>;
  static constexpr T kPadding = 0;
  SumPair<T> sum;

  template <int Count>
  __device__ void add(const T (&terms)[Count], uint32_t, uint32_t) {
    if constexpr (sizeof(Stored) == 2) {
      // No eight float16 reach the bias, so each error takes two operations, and their sum is
      // exact.
      static_assert(Count <= 8);
      constexpr float kBias = 0x1.8p20f;
      SumPair<float> run{kBias, 0};
#pragma unroll
      for (const float term : terms) {
        const float next = run.high + term;
        run.low += term - (next - run.high);
        run.high = next;
      }
      sum.add(run.high - kBias);
      sum.low += run.low;
    } else {
#pragma unroll
      for (const T term : terms) sum.add(term);
    }
    sum.tidy();
  }
  __device__ void merge(const Sum& other) { sum.add(other.sum); }
  __device__ T result(const Ending<T>& ending) const { return ending.divided(sum.value()); }
};

// From its first large term on, the sum is scaled down, so that only the result can overflow.
template <>
struct Sum<float> {
  using T = float;
  static constexpr float kPadding = 0, kLarge = 0x1p64f;
  SumPair<float> sum;
  float factor = 1;

  __device__ void shrinkIf(bool large) {
    if (!large || factor != 1) return;
    factor = 1 / kLarge;
    sum.scale(factor);
  }

  template <int Count>
  __device__ void add(const float (&terms)[Count], uint32_t, uint32_t) {
    shrinkIf(largestMagnitude(terms) > kLarge);
#pragma unroll
    for (const float term : terms) sum.add(term * factor);
    sum.tidy();
  }
  __device__ void merge(Sum other) {
    shrinkIf(other.factor != 1);
    other.shrinkIf(factor != 1);
    sum.add(other.sum);
  }
  __device__ float result(const Ending<float>& ending) const {
    return ending.divided(sum.value()) * (factor == 1 ? 1 : kLarge);
  }
};

// With a Sign of -1, this and Argmax fold the negated terms, which finds the smallest.
template <class Value, int Sign>
struct Max {
  using T = Value;
  static constexpr T kPadding = -Sign * kInfinity<T>;
  T largest = -kInfinity<T>;

  template <int Count>
  __device__ void add(const T (&terms)[Count], uint32_t, uint32_t) {
#pragma unroll
    for (const T term : terms) largest = largerOrNaN(largest, withSign<Sign>(term));
  }
  __device__ void merge(const Max& other) { largest = largerOrNaN(largest, other.largest); }
  __device__ T result(const Ending<T>&) const { return withSign<Sign>(largest); }
};

// NaN is above every number, and a tie goes to the lower index. A thread's indices must rise.
template <class Value, int Sign>
struct Argmax {
  using T = Value;
  static constexpr T kPadding = -Sign * kInfinity<T>;
  T largest = -kInfinity<T>;
  int32_t index = 0;  // The answer if no term is above -Infinity.

  __device__ static bool isAbove(T a, T b) { return !(a <= b) & (b == b); }

  template <int Count>
  __device__ void add(const T (&terms)[Count], uint32_t first, uint32_t step) {
    int best = -1;
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      const T term = withSign<Sign>(terms[i]);
      const bool above = isAbove(term, largest);
      largest = above ? term : largest;
      best = above ? i : best;
    }
    if (best >= 0) index = first + best * step;
  }
  __device__ void merge(const Argmax& other) {
    if (other.index < index ? !isAbove(largest, other.largest) : isAbove(other.largest, largest)) {
      *this = other;
    }
  }
  __device__ int32_t result(const Ending<T>&) const { return index; }
};

// The sum of the exponentials is exp(largest) * sum. If `largest` is not finite, it is the result.
template <class Stored>
struct LogSumExp {
  using T = Arithmetic<Stored>;
  static constexpr T kPadding = -kInfinity<T>;
  T largest = kPadding;
  SumPair<T> sum;

  template <int Count>
  __device__ void add(const T (&terms)[Count], uint32_t, uint32_t) {
    T next = largest;
#pragma unroll
    for (const T term : terms) next = largerOrNaN(next, term);
    if (next > largest && largest != kPadding) decayBy(sum, largest - next);
    largest = next;
    if constexpr (sizeof(Stored) == 2) {
      float run = 0;
#pragma unroll
      for (const float term : terms) run += roughExp2((term - next) * 1.44269504f);
      sum.add(next == kPadding ? 0 : run);
    } else {
#pragma unroll
      for (const T term : terms) sum.add(decay(term - next));
    }
    sum.tidy();
  }
  __device__ void merge(const LogSumExp& other) {
    const bool rises = other.largest > largest;
    SumPair<T> lower = rises ? sum : other.sum;
    if (rises) sum = other.sum;
    decayBy(lower, -fabs(largest - other.largest));
    sum.add(lower);
    largest = largerOrNaN(largest, other.largest);
  }
  __device__ Exponentials<T> result(const Ending<T>& ending) const {
    if (!isfinite(largest)) return {largest, static_cast<T>(quietNaN())};
    return {ending.sums ? largest : addLog(largest, sum), sum.value()};
  }
};

// The sum of the squares is 4^exponent * sum, so that none overflows or underflows.
template <class Value>
struct RootMeanSquare {
  using T = Value;
  static constexpr T kPadding = 0;
  static constexpr int kBias = kMostExponent<T> + 1;
  SumPair<T> sum;
  int exponent = -kMostExponent<T>;

  __device__ static T powerOfTwo(int exponent) {
    const int biased = max(exponent + kBias, 0);
    if constexpr (sizeof(T) == 4) return bitCast<float>(biased << 23);
    if constexpr (sizeof(T) == 8) return __hiloint2double(biased << 20, 0);
  }
  __device__ static int exponentOf(T magnitude) {
    if constexpr (sizeof(T) == 4) return (bitCast<int>(magnitude) >> 23) - kBias;
    if constexpr (sizeof(T) == 8) return (__double2hiint(magnitude) >> 20) - kBias;
  }
  __device__ void raiseTo(int least) {
    const int next = max(exponent, least);
    sum.scale(powerOfTwo(2 * (exponent - next)));
    exponent = next;
  }

  template <int Count>
  __device__ void add(const T (&terms)[Count], uint32_t, uint32_t) {
    raiseTo(min(exponentOf(largestMagnitude(terms)), kMostExponent<T>));
    const T factor = powerOfTwo(-exponent);
    T runs[2] = {};
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      runs[i % 2] = fma(terms[i] * factor, terms[i] * factor, runs[i % 2]);
    }
    sum.add(runs[0] + runs[1]);
    sum.tidy();
  }
  __device__ void merge(RootMeanSquare other) {
    raiseTo(other.exponent);
    other.raiseTo(exponent);
    sum.add(other.sum);
  }
  __device__ T result(const Ending<T>& ending) {
    raiseTo(ending.epsExponent);
    const T eps = ending.eps * powerOfTwo(2 * (ending.epsExponent - exponent));
    return sqrt(sum.value() / ending.divisor + eps) * powerOfTwo(exponent);
  }
};

// The sum of the squares, which overflow or underflow only if it does.
template <class Value>
struct Squares {
  using T = Value;
  static constexpr T kPadding = 0;
  SumPair<T> sum;

  template <int Count>
  __device__ void add(const T (&terms)[Count], uint32_t, uint32_t) {
    T run = 0;
#pragma unroll
    for (const T term : terms) run = fma(term, term, run);
    sum.add(run);
    sum.tidy();
  }
  __device__ void merge(const Squares& other) { sum.add(other.sum); }
  __device__ T result(const Ending<T>&) const { return sum.value(); }
};

}  // namespace fold

// Turns the fold of any operation but SquaredDistance into a template argument of `use`.
template <class Stored, class Use>
void withFoldOf(ReduceOp op, Use use) {
  using T = Arithmetic<Stored>;
  if (op == ReduceOp::Sum || op == ReduceOp::Mean) use.template operator()<fold::Sum<Stored>>();
  if (op == ReduceOp::Max) use.template operator()<fold::Max<T, 1>>();
  if (op == ReduceOp::Min) use.template operator()<fold::Max<T, -1>>();
  if (op == ReduceOp::Argmax) use.template operator()<fold::Argmax<T, 1>>();
  if (op == ReduceOp::Argmin) use.template operator()<fold::Argmax<T, -1>>();
  if constexpr (!std::is_integral_v<Stored>) {
    if (op == ReduceOp::LogSumExp) use.template operator()<fold::LogSumExp<Stored>>();
    if (takesRoot(op)) use.template operator()<fold::RootMeanSquare<T>>();
  }
}

}  // namespace batchlin::cuda
