// A first try at a factor in float32 or below, for a matrix of any range.
#pragma once

#include <vector>

#include "cuda/cholesky/batch.h"
#include "cuda/runtime/context.h"
#include "cuda/runtime/memory_pool.h"

namespace batchlin::cuda {

// The float32 factors of S A S, where S is the powers of two that bring A's diagonal into (1/4, 1].
template <class T>
class NarrowFactor {
 public:
  // Waits for the verdicts, which it leaves in batch.info too. It does not touch batch.factor.
  NarrowFactor(const Context& context, const BatchOf<T>& batch, CholeskyPlan plan,
               const Watch& watch);

  float* factors() const { return reinterpret_cast<float*>(factors_.data()); }
  double* scales() const { return reinterpret_cast<double*>(scales_.data()); }  // [matrix][n]

  // False if it broke down, or has a pivot at float32's rounding level.
  bool succeeded(int64_t matrix) const { return verdicts_[matrix] == 0; }

  // Writes A's own factor for each matrix that succeeded.
  void widen() const;

 private:
  const Context& context_;
  BatchOf<T> batch_;
  Workspace factors_, scales_;
  std::vector<int32_t> verdicts_;
};

// For the second try, by our own kernels.
inline CholeskyPlan atFullPrecision(CholeskyPlan plan) {
  plan.precision = Precision::Full;
  if (plan.cublasLt) plan.panelTiles = 2;
  plan.cublasLt = false;
  return plan;
}

// Calls visit(first, count) for each run of consecutive matrices that wanted(matrix) holds for.
template <class Wanted, class Visit>
void forRuns(int64_t count, Wanted wanted, Visit visit) {
  for (int64_t first = 0, end = 0; first < count; first = ++end) {
    while (end < count && wanted(end)) ++end;
    if (end > first) visit(first, end - first);
  }
}

}  // namespace batchlin::cuda
