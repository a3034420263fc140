#include "cuda/linear/linear.h"

#include "cuda/linear/routes.h"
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
  multiplyQuantised(context, params, {});
}

}  // namespace batchlin::cuda
