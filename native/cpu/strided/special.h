// The maps and reductions whose strides spell an operation with a quicker way of its own. Each of
// these returns whether it recognised the call, and so has done it.
#pragma once

#include "native/cpu/context.h"

namespace batchlin::cpu {

bool mapAsTranspose(Context& context, const MapParams& params);
bool reduceAsDistances(Context& context, const ReduceParams& params);

}  // namespace batchlin::cpu
