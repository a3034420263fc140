// The solves on the GPU: each runs the route or method that its parameters name.
#pragma once

#include "cuda/runtime/context.h"
#include "native/core/solve.h"

namespace batchlin::cuda {

void solve(const Context& context, const SolveParams& params);
void invert(const Context& context, const InverseParams& params);
void solveSpd(const Context& context, const SpdParams& params);

}  // namespace batchlin::cuda
