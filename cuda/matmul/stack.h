// Narrow members that share one operand, made as one product, so that a tile spans several and the
// shared operand is read once for all of them.
#pragma once

#include <functional>

#include "cuda/matmul/routes.h"

namespace batchlin::cuda {

// Whether the plan's tiles are so much larger than a member that they stand for a stack.
// lib/plan/matmul-stack.ts has the same rule.
bool isStacked(const MatmulParams& p, Members members);

// Calls multiply(params), whose batch is one member.
void multiplyStacked(const Context& context, const MatmulParams& p, Members members,
                     const std::function<void(const MatmulParams&)>& multiply);

}  // namespace batchlin::cuda
