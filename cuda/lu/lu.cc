// Sends LU to its route.
#include "cuda/lu/lu.h"

#include "cuda/lu/routes.h"
#include "cuda/runtime/checkpoint.h"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

template <class T>
void factorInGroups(const Context& context, const LuParams& p) {
  const int n = orderOf(p.n);
  const auto stepSize =
      static_cast<int64_t>(std::max(stepFlops(context, sizeof(T)) / (1.0 * n * n * n), 1.0));
  const auto run = [&](int64_t first, int64_t count, const Watch& watch) {
    const LuBatch<T> batch{static_cast<T*>(p.factor) + first * n * n,
                           p.permutation + first * n,
                           p.info + first,
                           p.exchanges ? p.exchanges + first : nullptr,
                           nullptr,
                           count,
                           n};
    const LuSource<T> source{static_cast<const T*>(p.a) + first * n * n,
                             p.scales ? static_cast<const T*>(p.scales) + first : nullptr};
    factorBlocked(context, batch, source, p.plan, watch);
  };
  const int64_t most = std::min(p.plan.batch, inSteps(context, p.watch) ? stepSize : p.batch);
  forGroups(context, p.watch, p.batch, most, run);
}

}  // namespace

void lu(const Context& context, const LuParams& params) {
  requirePlan(params.plan.route >= LuRoute::Thread, "its route is the CPU's");
  if (params.plan.route == LuRoute::Thread) return luByThreads(context, params);
  if (params.plan.route == LuRoute::Warp) return luByWarps(context, params);
  if (params.plan.route == LuRoute::Block) return luByBlocks(context, params);
  requirePlan(params.goal == LuGoal::Factor, "route 'blocked' is not fused");
  withFloatType(params.dtype, [&]<class T>() { factorInGroups<T>(context, params); });
}

}  // namespace batchlin::cuda
