// The symmetry check on the GPU.
#pragma once

#include "cuda/runtime/context.h"
#include "native/core/params.h"

namespace batchlin::cuda {

void findAsymmetry(const Context& context, const SymmetryParams& params);

}  // namespace batchlin::cuda
