// What Backend::luStep takes: any one of the steps that all back ends share.
#pragma once

#include <variant>

#include "native/core/condition_steps.h"
#include "native/core/lu_steps.h"

namespace batchlin {

struct LuStep {
  Dtype dtype;
  std::variant<FindScales, InvertPermutations, GatherRows, GatherColumns, MultiplyPivots,
               FindBalance, MeasureColumns, MoveProbes>
      step;
};

}  // namespace batchlin
