// The mixture-of-experts layer on the GPU. Neither call waits for the device.
#pragma once

#include "cuda/runtime/context.h"
#include "native/core/experts.h"

namespace batchlin::cuda {

void route(const Context& context, const RouterParams& params);
void experts(const Context& context, const ExpertsParams& params);

}  // namespace batchlin::cuda
