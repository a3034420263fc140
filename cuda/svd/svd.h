#pragma once

#include "cuda/runtime/context.h"

namespace batchlin {
struct SvdParams;
}

namespace batchlin::cuda {

void svd(const Context& context, const SvdParams& params);

}  // namespace batchlin::cuda
