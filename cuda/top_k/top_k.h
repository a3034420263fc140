// The greatest elements of each row, in falling order.
#pragma once

#include "cuda/runtime/context.h"
#include "native/core/top_k.h"

namespace batchlin::cuda {

void topK(const Context& context, const TopKParams& params);

}  // namespace batchlin::cuda
