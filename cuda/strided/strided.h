// The generic map and the generic reduction on the GPU. Both only queue kernels.
#pragma once

#include "cuda/runtime/context.h"
#include "native/core/gather.h"
#include "native/core/join.h"
#include "native/core/lines.h"
#include "native/core/strided.h"

namespace batchlin::cuda {

void map(const Context& context, const MapParams& params);
void reduce(const Context& context, const ReduceParams& params);
void gather(const Context& context, const GatherParams& params);
void join(const Context& context, const JoinParams& params);
void softmax(const Context& context, const LineParams& params);
void cumsum(const Context& context, const LineParams& params);

}  // namespace batchlin::cuda
