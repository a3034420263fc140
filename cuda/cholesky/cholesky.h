// Cholesky on the GPU: runs the route that the plan names.
#pragma once

#include "cuda/runtime/context.h"
#include "native/core/params.h"

namespace batchlin::cuda {

void cholesky(const Context& context, const CholeskyParams& params);

}  // namespace batchlin::cuda
