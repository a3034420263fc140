// Products with quantised weights on the GPU.
#pragma once

#include "cuda/runtime/context.h"
#include "native/core/product.h"

namespace batchlin::cuda {

// As Backend's methods of these names.
size_t packedBytes(const WeightsShape& shape);
void packWeights(const Context& context, const WeightsShape& shape, void* packed,
                 const void* blocks, int64_t firstRow, int64_t rows);
void linear(const Context& context, const LinearParams& params);

}  // namespace batchlin::cuda
