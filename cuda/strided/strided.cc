// Chooses the kernel of a map, a reduction or a softmax, from its sizes and strides.
#include "cuda/strided/strided.h"

#include "cuda/runtime/memory_pool.h"
#include "cuda/strided/routes.h"

namespace batchlin::cuda {

void map(const Context& context, const MapParams& params) {
  if (params.op == MapOp::Normal) return fillNormal(context, params);
  if (params.op == MapOp::Uniform) return fillUniform(context, params);
  if (tryTranspose(context, params) || tryPermute(context, params)) return;
  mapElements(context, params);
}

void reduce(const Context& context, const ReduceParams& params) {
  if (tryReduceDense(context, params) || tryDistances(context, params)) return;
  reduceStrided(context, params);
}

void softmax(const Context& context, const LineParams& params) {
  if (trySoftmaxOfRows(context, params) || trySoftmaxOnChip(context, params)) return;
  const Workspace scratch(context.pool, SoftmaxSteps::scratchBytes(params));
  const SoftmaxSteps steps(params, scratch.data());
  reduce(context, steps.measure);
  map(context, steps.weigh);
}

}  // namespace batchlin::cuda
