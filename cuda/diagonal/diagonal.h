// The work on diagonals: see native/core/diagonal.h.
#pragma once

#include "cuda/runtime/context.h"
#include "native/core/diagonal.h"

namespace batchlin::cuda {

void measureDiagonals(const Context& context, const DiagonalParams& params);
void pickMatrices(const Context& context, const PickParams& params);

}  // namespace batchlin::cuda
