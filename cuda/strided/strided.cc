// Chooses the kernel of a map or a reduction, from its sizes and strides.
#include "cuda/strided/strided.h"

#include "cuda/strided/routes.h"

namespace batchlin::cuda {

void map(const Context& context, const MapParams& params) {
  if (params.op == MapOp::Normal) return fillNormal(context, params);
  if (!tryTranspose(context, params)) mapElements(context, params);
}

void reduce(const Context& context, const ReduceParams& params) {
  if (tryReduceDense(context, params) || tryDistances(context, params)) return;
  reduceStrided(context, params);
}

}  // namespace batchlin::cuda
