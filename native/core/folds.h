// How the generic reduction combines terms, for host and device code.
//
// A fold has a state for no terms, a state for one term, and a merge of two states, which a back
// end may apply in any fixed order.
#pragma once

#include <cmath>
#include <cstdint>

#include "native/core/strided.h"

namespace batchlin {

struct FoldState {
  double value, extra;
};

namespace folds {

struct Sum {
  BATCHLIN_SHARED static FoldState none() { return {0, 0}; }
  BATCHLIN_SHARED static FoldState one(double term, int64_t) { return {term, 0}; }
  BATCHLIN_SHARED static FoldState merge(FoldState a, FoldState b) {
    return {a.value + b.value, 0};
  }
};

// For float64 results. `extra` gathers the rounding errors of `value`, by Knuth's two-sum.
struct CompensatedSum : Sum {
  BATCHLIN_SHARED static FoldState merge(FoldState a, FoldState b) {
    const double sum = a.value + b.value, ofB = sum - a.value;
    return {sum, a.extra + (b.extra + ((a.value - (sum - ofB)) + (b.value - ofB)))};
  }
};

// `extra` is the index. NaN is above every number, and a tie goes to the lower index.
struct Largest {
  BATCHLIN_SHARED static FoldState none() { return {-HUGE_VAL, HUGE_VAL}; }
  BATCHLIN_SHARED static FoldState one(double term, int64_t index) {
    return {term, static_cast<double>(index)};
  }
  BATCHLIN_SHARED static FoldState merge(FoldState a, FoldState b) {
    if (a.value > b.value) return a;
    if (b.value > a.value) return b;
    const bool aIsNan = a.value != a.value, bIsNan = b.value != b.value;
    return (aIsNan == bIsNan ? a.extra < b.extra : aIsNan) ? a : b;
  }
};

// Likewise, with NaN below every number.
struct Smallest : Largest {
  BATCHLIN_SHARED static FoldState none() { return {HUGE_VAL, HUGE_VAL}; }
  BATCHLIN_SHARED static FoldState merge(FoldState a, FoldState b) {
    const FoldState negated = Largest::merge({-a.value, a.extra}, {-b.value, b.extra});
    return {-negated.value, negated.extra};
  }
};

// The sum of the exponentials is exp(value) * (1 + extra), `value` being the largest term.
struct LogSumExp : Sum {
  BATCHLIN_SHARED static FoldState none() { return {-HUGE_VAL, 0}; }
  BATCHLIN_SHARED static FoldState merge(FoldState a, FoldState b) {
    const FoldState high = a.value < b.value ? b : a, low = a.value < b.value ? a : b;
    // Equal infinities have no difference.
    const double gap = low.value == high.value ? 0 : low.value - high.value;
    return {high.value, high.extra + (1 + low.extra) * std::exp(gap)};
  }
};

}  // namespace folds

// Turns a reduction's fold into a template argument of `use`.
template <class Use>
void withFold(const ReduceParams& params, Use use) {
  if (params.op == ReduceOp::Max || params.op == ReduceOp::Argmax) {
    use.template operator()<folds::Largest>();
  } else if (params.op == ReduceOp::Min || params.op == ReduceOp::Argmin) {
    use.template operator()<folds::Smallest>();
  } else if (params.op == ReduceOp::LogSumExp) {
    use.template operator()<folds::LogSumExp>();
  } else if (params.out.type == Element::Float64) {
    use.template operator()<folds::CompensatedSum>();
  } else {
    use.template operator()<folds::Sum>();
  }
}

// The result, from the state of all terms.
BATCHLIN_SHARED inline double resultOf(const ReduceParams& params, FoldState state) {
  if (params.op == ReduceOp::Max || params.op == ReduceOp::Min || params.sums) return state.value;
  if (givesIndex(params.op)) return state.extra;
  if (params.op == ReduceOp::LogSumExp) return state.value + std::log1p(state.extra);
  // The rounding error of an infinite sum is NaN.
  const double sum = state.extra == state.extra ? state.value + state.extra : state.value;
  if (takesRoot(params.op)) return std::sqrt(sum / params.divisor() + params.eps);
  return params.op == ReduceOp::Mean ? sum / params.divisor() : sum;
}

// The root mean square or norm of one output's float64 terms, by way of a power of two that keeps
// their squares in range.
inline double scaledRootMeanSquare(const ReduceParams& params, int64_t output) {
  const auto &a = params.inputs[0], &b = params.inputs[1];
  const int64_t starts[2] = {offsetOf(params.axes, a, output), offsetOf(params.axes, b, output)};
  const auto read = [&](int input, int64_t k) {
    const Strided& from = params.inputs[input];
    const int64_t at = starts[input] + k * params.steps[input];
    return from.data ? static_cast<const double*>(from.data)[at] : generated(from, at);
  };
  double largest = std::sqrt(params.eps);
  for (int64_t k = 0; k < params.length; ++k) {
    largest = std::fmax(largest, std::abs(read(0, k) - read(1, k)));
  }
  if (largest == 0 || largest == HUGE_VAL) return largest;
  const double scale = std::ldexp(1.0, -std::ilogb(std::fmax(largest, DBL_MIN)));
  FoldState sum = folds::CompensatedSum::none();
  for (int64_t k = 0; k < params.length; ++k) {
    const double term = (read(0, k) - read(1, k)) * scale;
    sum = folds::CompensatedSum::merge(sum, {term * term, 0});
  }
  return std::sqrt((sum.value + sum.extra) / params.divisor() + params.eps * scale * scale) / scale;
}

// The result of the output with this row-major index, for operands in host memory. It reads the
// terms again where their squares have left the range of float64.
inline double resultOf(const ReduceParams& params, FoldState state, int64_t output) {
  constexpr double kLeastSafeRoot = 0x1p-480;  // Its square is 2^62 times the least normal number.
  const double result = resultOf(params, state);
  if (!takesRoot(params.op)) return result;
  for (const Strided& input : params.inputs) {
    if (input.data && input.type != Element::Float64) return result;
  }
  const bool lost = result < kLeastSafeRoot || result == HUGE_VAL;
  return lost ? scaledRootMeanSquare(params, output) : result;
}

}  // namespace batchlin
