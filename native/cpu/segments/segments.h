// Sums over groups of rows.
#pragma once

#include "native/core/segments.h"
#include "native/cpu/context.h"

namespace batchlin::cpu {

void sumSegments(Context& context, const SegmentParams& params);

}  // namespace batchlin::cpu
