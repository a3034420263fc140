// The kernels that map() and reduce() choose between. Each `try` queues the work if the operands
// lie as its kernel needs, and says whether it did.
#pragma once

#include "cuda/strided/strided.h"

namespace batchlin::cuda {

// Any map but MapOp::Normal.
void mapElements(const Context& context, const MapParams& params);
bool tryTranspose(const Context& context, const MapParams& params);
void fillNormal(const Context& context, const MapParams& params);

// Any reduction.
void reduceStrided(const Context& context, const ReduceParams& params);
bool tryReduceDense(const Context& context, const ReduceParams& params);
bool tryDistances(const Context& context, const ReduceParams& params);

}  // namespace batchlin::cuda
