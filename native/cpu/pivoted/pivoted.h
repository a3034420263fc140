// The routes of Cholesky with diagonal pivoting.
#pragma once

#include <algorithm>
#include <limits>
#include <numeric>

#include "native/core/pivoted.h"
#include "native/cpu/context.h"

namespace batchlin::cpu {

void choleskyPivoted(Context& context, const PivotedParams& params);
void pivotedInterleaved(Context& context, const PivotedParams& params);

// Stands for the remaining diagonal element of a row that has been a pivot.
template <class T>
constexpr T kPicked = -std::numeric_limits<T>::infinity();

template <class T>
void markNotFinite(const PivotedParams& p, int64_t member) {
  std::fill_n(static_cast<T*>(p.factor) + member * p.n * p.columns, p.n * p.columns,
              std::numeric_limits<T>::quiet_NaN());
  std::iota(p.permutation + member * p.n, p.permutation + (member + 1) * p.n, 0);
  p.rank[member] = -1;
}

}  // namespace batchlin::cpu
