#include "cuda/solve/solve.h"

#include "cuda/runtime/checkpoint.h"
#include "cuda/runtime/plan_check.h"
#include "cuda/solve/routes.h"

namespace batchlin::cuda {
namespace {

constexpr int kScaledColumns = 16;

// Whether one kernel does everything. It then scales faint columns, or makes a whole inverse.
bool solveAtOnce(const Context& context, const SolveParams& params, bool inverting) {
  requirePlan(params.route >= SolveRoute::Small, "its route is the CPU's");
  if (params.route == SolveRoute::Small) {
    (params.dtype == Dtype::Float64 ? solveSmallFloat64 : solveSmallFloat32)(context, params,
                                                                             inverting);
    return true;
  }
  if (params.route == SolveRoute::Tiled || !takesWholeChains(context, params, inverting))
    return false;
  solveWholeChains(context, params, inverting);
  return true;
}

void solveInPasses(const Context& context, const SolveParams& params, bool inverting) {
  SolveParams pass = params;
  const auto solvePass = params.route == SolveRoute::Vector ? solveVectorPass : solveTiledPass;
  const auto run = [&](bool backward, double begin, double end) {
    pass.watch = params.watch.part(begin, end);
    solvePass(context, pass, backward, inverting || pass.lowerSides);
  };
  if (params.system != System::Factored) return run(goesBackward(params), 0, 1);
  run(false, 0, 0.5);
  checkpoint(context, params.watch, 0.5);
  pass = inPlace(pass);
  run(true, 0.5, 1);
}

}  // namespace

void solve(const Context& context, const SolveParams& params) {
  if (solveAtOnce(context, params, false)) return;
  const auto run = [&](const SolveParams& systems) { solveInPasses(context, systems, false); };
  // Scaling costs a pass over b.
  const bool cheap = params.followsFactoring || params.k <= kScaledColumns;
  if (params.route == SolveRoute::Tiled && !cheap) return run(params);
  solveWithFaintScaled(context, params, run);
}

void invert(const Context& context, const InverseParams& params) {
  withFloatType(params.dtype, [&]<class T>() {
    SolveParams system =
        denseSolve(static_cast<const T*>(params.factor), static_cast<T*>(params.inverse),
                   params.batch, params.n, params.n, params.upper);
    system.route = params.route;
    system.watch = params.watch;
    if (solveAtOnce(context, system, true)) return;
    fillIdentity(context, params);
    solveInPasses(context, system, true);
    mirrorLower(context, params);
  });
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
