// Gives a route as many of the matrices at a time as a watching caller can wait for.
#include "cuda/pivoted/pivoted.h"

#include "cuda/runtime/checkpoint.h"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

// Each term of a dot product is a load, which takes as long as this many operations of a product.
constexpr double kFlopsPerLoad = 100;

}  // namespace

void choleskyPivoted(const Context& context, const PivotedParams& all) {
  requirePlan(all.route >= PivotedRoute::Warp, "the route is the CPU's");
  const auto route = all.route == PivotedRoute::Warp    ? pivotedWarp
                     : all.route == PivotedRoute::Block ? pivotedBlock
                                                        : pivotedGrid;
  const int64_t n = orderOf(all.n), bytes = sizeOf(all.dtype);
  const double steps = all.steps(),
               flops = kFlopsPerLoad * n * (n + all.columns + steps * steps / 2);
  const int64_t group =
      inSteps(context, all.watch) ? stepFlops(context, bytes) / flops + 1 : all.batch;
  forGroups(context, all.watch, all.batch, group, [&](int64_t first, int64_t count, Watch watch) {
    PivotedParams p = all;
    p.batch = count;
    p.a = static_cast<const std::byte*>(all.a) + first * n * n * bytes;
    p.factor = static_cast<std::byte*>(all.factor) + first * n * all.columns * bytes;
    p.permutation += first * n;
    p.rank += first;
    p.watch = watch;
    route(context, p);
  });
}

}  // namespace batchlin::cuda
