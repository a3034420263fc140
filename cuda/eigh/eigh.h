// The symmetric eigenproblem on a GPU. native/core/eigh.h has the contract.
#pragma once

#include "cuda/runtime/context.h"

namespace batchlin {
struct EighParams;
}

namespace batchlin::cuda {

void eigh(const Context& context, const EighParams& params);

}  // namespace batchlin::cuda
