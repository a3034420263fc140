// Sums over groups of rows, of unequal lengths that only the device knows.
#pragma once

#include "cuda/runtime/context.h"
#include "native/core/segments.h"

namespace batchlin::cuda {

void sumSegments(const Context& context, const SegmentParams& params);

}  // namespace batchlin::cuda
