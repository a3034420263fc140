// Dense products on the GPU.
#pragma once

#include "cuda/runtime/context.h"
#include "native/core/product.h"

namespace batchlin::cuda {

void matmul(const Context& context, const MatmulParams& params);

}  // namespace batchlin::cuda
