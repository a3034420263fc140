// The generic map and the generic reduction on the GPU. Both only queue kernels.
#pragma once

#include "cuda/runtime/context.h"
#include "native/core/strided.h"

namespace batchlin::cuda {

void map(const Context& context, const MapParams& params);
void reduce(const Context& context, const ReduceParams& params);

}  // namespace batchlin::cuda
