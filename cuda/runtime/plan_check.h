// A launcher refuses a plan that does not fit. It never re-routes.
#pragma once

#include <string>

#include "native/core/error.h"

namespace batchlin::cuda {

inline void requirePlan(bool holds, const char* what) {
  if (!holds) throw Error(ErrorCode::Option, std::string("the plan does not fit: ") + what);
}

}  // namespace batchlin::cuda
