// Cholesky on the GPU: runs the route that the plan names.
#pragma once

#include "cuda/cholesky/batch.h"
#include "cuda/runtime/context.h"
#include "native/core/params.h"

namespace batchlin::cuda {

void cholesky(const Context& context, const CholeskyParams& params);

template <class T>
void factorBatch(const Context& context, const BatchOf<T>& batch, const CholeskyPlan& plan,
                 const Watch& watch);

}  // namespace batchlin::cuda
