#include "cuda/linear/linear.h"

#include <algorithm>

#include "cuda/linear/routes.h"
#include "cuda/linear/row_steps.h"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {

void multiplyQuantised(const Context& context, const LinearParams& params, const Routing& routing) {
  const LinearPlan& plan = params.plan;
  requirePlan(plan.route != LinearRoute::Rows, "its route is the CPU's");
  requirePlan(!plan.hopper || context.facts.hopper,
              "it needs wgmma, which this card or build lacks");
  requirePlan(!plan.cublasLt || params.shape.promoted, "cuBLASLt needs promoted weights");
  requirePlan(params.shape.k < INT32_MAX / 2, "k is too large");
  if (plan.route == LinearRoute::Naive) multiplyNaively(context, params, routing);
  if (plan.route == LinearRoute::Gemv) {
    if (params.m == 1 || routing.experts) return multiplySingly(context, params, routing);
    multiplyByGemv(context, params);
  }
  if (plan.route == LinearRoute::TensorCore) multiplyByGemm(context, params, routing);
}

void linear(const Context& context, const LinearParams& params) {
  const int64_t rows = stepRows(context, 2.0 * params.shape.n * params.shape.k);
  // The last step takes what is left over.
  const int64_t steps = std::max<int64_t>(params.m / rows, 1);
  for (int64_t step = 0; step < steps; ++step) {
    const int64_t first = step * rows;
    LinearParams p = params;
    p.m = step + 1 < steps ? rows : params.m - first;
    for (Matrices* input : {&p.x, &p.gate, &p.residual}) skipRows(*input, first);
    p.out = static_cast<std::byte*>(p.out) + first * p.outPitch * sizeOf(p.dtype);
    multiplyQuantised(context, p, {});
  }
}

}  // namespace batchlin::cuda
