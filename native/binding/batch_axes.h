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

// Reads whether the operand varies along each batch axis, and gives its bytes.
template <class Params>
size_t readStrides(Call& call, const Params& params, uint64_t columns, Broadcast& operand) {
  bool varies[kMostBatchAxes];
  for (int axis = 0; axis < params.batchRank; ++axis) varies[axis] = call.flag("varies");
  uint64_t elements = extent({static_cast<uint64_t>(params.n), columns});
  for (int axis = params.batchRank - 1; axis >= 0; --axis) {
    if (!varies[axis]) continue;
    operand.batchStrides[axis] = elements;
    elements = extent({elements, static_cast<uint64_t>(params.batchSizes[axis])});
  }
  return extent({elements, sizeOf(params.dtype)});
}

}  // namespace batchlin::binding
