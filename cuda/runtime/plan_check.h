// A launcher refuses a plan that does not fit. It never re-routes.
#pragma once

#include <string>

#include "native/core/error.h"
#include "native/core/params.h"

namespace batchlin::cuda {

inline void requirePlan(bool holds, const char* what) {
  if (!holds) throw Error(ErrorCode::Option, std::string("the plan does not fit: ") + what);
}

// The limit is far past what any card's memory holds, and low enough that tile counts fit an int.
inline int orderOf(int64_t n) {
  requirePlan(n <= 1 << 21, "n is too large");
  return static_cast<int>(n);
}

// Calls use<float>() or use<double>().
template <class Use>
void withFloatType(Dtype dtype, Use use) {
  requirePlan(dtype != Dtype::Float16, "it takes float32 or float64");
  if (dtype == Dtype::Float32) return use.template operator()<float>();
  use.template operator()<double>();
}

}  // namespace batchlin::cuda
