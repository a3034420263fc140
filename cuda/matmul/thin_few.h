// The kernel of route 'thin' for small results. lib/plan/matmul-few.ts knows what it takes.
#pragma once

#include "cuda/matmul/routes.h"

namespace batchlin::cuda {

// Says whether it took the product.
bool tryFewSums(const Context& context, const MatmulParams& params, Members members);

}  // namespace batchlin::cuda
