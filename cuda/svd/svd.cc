#include "cuda/svd/svd.h"

#include "cuda/runtime/checkpoint.h"
#include "cuda/runtime/plan_check.h"
#include "cuda/svd/routes.h"
#include "native/core/svd.h"

namespace batchlin::cuda {

void svd(const Context& context, const SvdParams& params) {
  const SvdPlan& plan = params.plan;
  requirePlan(plan.route == SvdRoute::Tall || plan.route == plan.core, "its two routes disagree");
  withFloatType(params.dtype, [&]<class T>() {
    const singular::Matrices<T> all{static_cast<const T*>(params.a),
                                    static_cast<T*>(params.u),
                                    static_cast<T*>(params.s),
                                    static_cast<T*>(params.vt),
                                    params.fault,
                                    params.batch,
                                    params.m,
                                    params.n,
                                    params.full};
    const auto decompose =
        plan.route == SvdRoute::Tall ? singular::decomposeTall<T> : singular::decomposeDirectly<T>;
    int64_t groupSize = plan.groupSize;
    if (plan.route == SvdRoute::Small && inSteps(context, params.watch)) {
      // Of Jacobi's ten sweeps or so, at a quarter of a product's rate.
      const double flops = 400.0 * params.m * params.n * std::min(params.m, params.n);
      groupSize = std::clamp<double>(stepFlops(context, sizeof(T)) / flops, 1, groupSize);
    }
    forGroups(context, params.watch, params.batch, groupSize,
              [&](int64_t first, int64_t count, const Watch& watch) {
                decompose(context, all.part(first, count), plan, watch);
              });
  });
}

}  // namespace batchlin::cuda
