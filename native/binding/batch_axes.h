// The batch axes of an operation whose operands broadcast.
#pragma once

#include "native/binding/call.h"

namespace batchlin::binding {

template <class Params>
void readBatchAxes(Call& call, Params& params) {
  params.batchRank = static_cast<int>(call.integer("the batch's rank", 0, kMostBatchAxes));
  for (int axis = 0; axis < params.batchRank; ++axis) {
    const uint64_t size = params.batchSizes[axis] = call.integer("a batch size", 1);
    params.batch = extent({static_cast<uint64_t>(params.batch), size});
  }
}

}  // namespace batchlin::binding
