// LU with partial pivoting on a GPU, and the steps around it.
#pragma once

#include "cuda/runtime/context.h"

namespace batchlin {
struct LuParams;
struct LuStep;
}  // namespace batchlin

namespace batchlin::cuda {

void lu(const Context& context, const LuParams& params);
void luStep(const Context& context, const LuStep& step);

}  // namespace batchlin::cuda
