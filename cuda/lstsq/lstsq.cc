#include "cuda/lstsq/lstsq.h"

#include <algorithm>
#include <cmath>

#include "cuda/lstsq/routes.h"
#include "cuda/runtime/checkpoint.h"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

using singular::Filter;
using singular::Systems;

// From an rcond of 1 on, no value counts.
template <class T>
Filter<T> filterOf(double rcond, double ridge) {
  int exponent = 0;
  const double fraction = std::frexp(ridge, &exponent);
  return {static_cast<T>(std::min(rcond, 1.0)), static_cast<T>(fraction), exponent};
}

// How many members share each matrix.
template <class T>
int64_t repeatsOf(const Systems<T>& p) {
  int64_t repeats = 1;
  for (int axis = 0; axis < p.batchRank; ++axis) {
    if (p.a.batchStrides[axis] == 0) repeats *= p.batchSizes[axis];
  }
  return repeats;
}

template <class T>
void run(const Context& context, const Systems<T>& p, const LstsqPlan& plan, const Watch& watch) {
  const bool onChip = plan.route == LstsqRoute::Small;
  const int64_t repeats = onChip ? 1 : repeatsOf(p);
  int64_t groupSize = plan.groupSize;
  if (onChip && inSteps(context, watch)) {
    // As for an SVD on chip.
    const double flops = 400.0 * p.m * p.n * (std::min(p.m, p.n) + p.k);
    groupSize = std::clamp<double>(stepFlops(context, sizeof(T)) / flops, 1, groupSize);
  }
  forGroups(context, watch, p.batch / repeats, groupSize,
            [&](int64_t first, int64_t count, const Watch& part) {
              if (onChip) return solveOnChip(context, p, first, count, plan.chip);
              solveByQr(context, p, first, count, repeats, plan, part);
            });
}

}  // namespace

void lstsq(const Context& context, const LstsqParams& params) {
  withFloatType(params.dtype, [&]<class T>() {
    Systems<T> p{.batchRank = params.batchRank,
                 .batchSizes = {},
                 .batch = params.batch,
                 .m = params.m,
                 .n = params.n,
                 .k = params.k,
                 .a = params.a,
                 .b = params.b,
                 .x = static_cast<T*>(params.x),
                 .rank = params.rank,
                 .fault = params.fault,
                 .filter = filterOf<T>(params.rcond, params.ridge),
                 .inverting = false,
                 .leastNorm = params.m < params.n};
    std::copy_n(params.batchSizes, kMostBatchAxes, p.batchSizes);
    run(context, p, params.plan, params.watch);
  });
}

void pinv(const Context& context, const PinvParams& params) {
  withFloatType(params.dtype, [&]<class T>() {
    const Systems<T> p{.batchRank = 1,
                       .batchSizes = {params.batch},
                       .batch = params.batch,
                       .m = params.m,
                       .n = params.n,
                       .k = std::min(params.m, params.n),
                       .a = {params.a, {params.m * params.n}},
                       .b = {},
                       .x = static_cast<T*>(params.x),
                       .rank = nullptr,
                       .fault = params.fault,
                       .filter = filterOf<T>(params.rcond, 0),
                       .inverting = true,
                       .leastNorm = true};
    run(context, p, params.plan, params.watch);
  });
}

}  // namespace batchlin::cuda
