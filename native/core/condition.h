// Estimates the condition of factored matrices in the 1-norm, on any back end.
#pragma once

#include "native/core/solve.h"

namespace batchlin {

class Backend;

// The option minRcond, and the route of the solves that it costs.
struct ConditionCheck {
  double least = 0;
  SolveRoute route = SolveRoute::Panel;
};

// A matrix that has a factor, and an estimate below check.least, gets `info` n + 1. Its factor then
// starts with NaN, which makes all of its solutions NaN.
struct ConditionParams {
  const void* a = nullptr;       // [batch][n][n]
  const void* scales = nullptr;  // As in LuParams.
  void* factor = nullptr;        // Disjoint from `a`.
  int32_t* info = nullptr;
  double* rcond = nullptr;  // [batch], if wanted: 0 without a factor, and NaN if `a` is not finite.
  int64_t batch = 1, n = 1;
  Dtype dtype = Dtype::Float32;
  // The factor is Cholesky's, and one triangle of `a` is judged, scaled to a unit diagonal.
  bool definite = false, upper = false;
  ConditionCheck check = {};
  Watch watch = {};
};

// The work is the same whatever the values, so a graph can record it.
void estimateCondition(Backend& backend, const ConditionParams& params);

}  // namespace batchlin
