// The batch axes of an operation whose operands broadcast. An item is a step of the first.
#pragma once

#include "native/ops/operation.h"

namespace batchlin::ops {

template <class Params>
void readBatchAxes(Arguments& arguments, Params& p) {
  p.batchRank = static_cast<int>(arguments.integer("the batch's rank", 0, kMostBatchAxes));
  for (int axis = 0; axis < p.batchRank; ++axis) {
    p.batchSizes[axis] = arguments.integer("a batch size", 1);
    p.batch = extent(p.batch, p.batchSizes[axis]);
  }
}

template <class Params>
int64_t firstAxisOf(const Params& p) {
  return p.batchRank > 0 ? p.batchSizes[0] : 1;
}

template <class Params>
void setFirstAxis(Params& p, int64_t size) {
  if (p.batchRank == 0) return;
  p.batch = p.batch / p.batchSizes[0] * size;
  p.batchSizes[0] = size;
}

// Reads whether a dense operand of [n][columns] varies along each axis, and gives its elements.
template <class Params>
size_t readBroadcast(Arguments& arguments, const Params& p, int64_t columns, Broadcast& operand) {
  bool varies[kMostBatchAxes];
  for (int axis = 0; axis < p.batchRank; ++axis) varies[axis] = arguments.flag("varies");
  size_t elements = extent(p.n, columns);
  for (int axis = p.batchRank - 1; axis >= 0; --axis) {
    if (!varies[axis]) continue;
    operand.batchStrides[axis] = elements;
    elements = extent(elements, p.batchSizes[axis]);
  }
  return elements;
}

template <class Params, class Strided>
bool isShared(const Params& p, const Strided& operand) {
  return p.batchRank > 0 && operand.batchStrides[0] == 0;
}

}  // namespace batchlin::ops
