// A rank-k change of Cholesky factors: see native/core/update.h.
#pragma once

#include "cuda/runtime/context.h"
#include "native/core/update.h"

namespace batchlin::cuda {

// Waits for the device only between the steps of watched work.
void choleskyUpdate(const Context& context, const UpdateParams& params);

}  // namespace batchlin::cuda
