// The kernels that map(), reduce() and softmax() choose between. Each `try` queues the work if the
// operands lie as its kernel needs, and says whether it did.
#pragma once

#include "cuda/strided/strided.h"

namespace batchlin::cuda {

// Any map but the random ones.
void mapElements(const Context& context, const MapParams& params);
// One launch of mapElements for a costly operation, by the kernel of this type.
void mapCostly(const Context& context, const MapParams& params, Element type);
bool tryPermute(const Context& context, const MapParams& params);
bool tryTranspose(const Context& context, const MapParams& params);
// These two fill a dense float tensor in order.
void fillNormal(const Context& context, const MapParams& params);
void fillUniform(const Context& context, const MapParams& params);

// Any reduction.
void reduceStrided(const Context& context, const ReduceParams& params);
bool tryReduceDense(const Context& context, const ReduceParams& params);
bool tryDistances(const Context& context, const ReduceParams& params);

bool trySoftmaxOfRows(const Context& context, const LineParams& params);
bool trySoftmaxOnChip(const Context& context, const LineParams& params);

}  // namespace batchlin::cuda
