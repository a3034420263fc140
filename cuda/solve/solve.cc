#include "cuda/solve/solve.h"

#include "cuda/runtime/plan_check.h"
#include "cuda/solve/routes.h"

namespace batchlin::cuda {
namespace {

void runRoute(const Context& context, const SolveParams& params, bool inverting) {
  if (params.route == SolveRoute::Small) return solveSmall(context, params);
  requirePlan(params.route == SolveRoute::Tiled, "its route is the CPU's");
  solveTiled(context, params, inverting);
}

}  // namespace

void solve(const Context& context, const SolveParams& params) { runRoute(context, params, false); }

void invert(const Context& context, const InverseParams& params) {
  fillIdentity(context, params);
  withFloatType(params.dtype, [&]<class T>() {
    SolveParams system =
        denseSolve(static_cast<const T*>(params.factor), static_cast<T*>(params.inverse),
                   params.batch, params.n, params.n, params.upper);
    system.route = params.route;
    system.watch = params.watch;
    runRoute(context, system, true);
  });
  mirrorLower(context, params);
}

void solveSpd(const Context& context, const SpdParams& params) {
  withFloatType(params.dtype, [&]<class T>() {
    const auto* const a = static_cast<const T*>(params.a);
    const SpdSystems<T> systems{
        {a, const_cast<T*>(a), params.info, params.batch, orderOf(params.n), params.upper},
        static_cast<const T*>(params.b),
        static_cast<T*>(params.x),
        params.k,
        params.sharedB ? 0 : params.n * params.k};
    if (params.method == SpdMethod::Fused) return solveFused(context, systems);
    solveRefined(context, systems, params.plan, params.watch);
  });
}

}  // namespace batchlin::cuda
