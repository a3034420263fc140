// The SVD of large matrices: a reduction to a bidiagonal, divide and conquer, and the reflectors
// applied to its vectors. Values alone need neither the merges' products nor the last step.
#include <algorithm>

#include "cuda/common/geometry.h"
#include "cuda/qr/qr.h"
#include "cuda/runtime/checkpoint.h"
#include "cuda/runtime/plan_check.h"
#include "cuda/svd/steps.h"

namespace batchlin::cuda::singular {
namespace {

// The shares of the time, for a caller who watches.
constexpr double kReduced = 0.7, kDivided = 0.85, kHalfApplied = 0.92;

// The root's vectors go to the outputs, within the identity.
template <class T>
void joinVectors(const Context& context, const Matrices<T>& p, const Level<T>& children,
                 const T* weights, int64_t planned) {
  const int64_t half = children.size, size = 2 * half;
  if (p.m > p.n) setIdentity(context, p.batch, p.m, p.uColumns(), p.u);
  if (p.m < p.n) setIdentity(context, p.batch, p.vtRows(), p.n, p.vt);
  for (const int side : {0, 1}) {
    for (const int child : {0, 1}) {
      const int64_t first = side * 2 * p.batch + child, top = child * half;
      const Block<const T> old{children.vectors + first * half * half, half, 1, size * half};
      const Block<const T> shares{weights + first * size * half, 1, half, size * size};
      blockProduct<T>(context, p.batch, std::clamp<int64_t>(p.order() - top, 0, half), p.order(),
                      half, 1, old, shares, 0,
                      blockOf((side == 0 ? p.left() : p.right()).from(0, top)), planned);
    }
  }
}

// Leaves the bidiagonal's triplets in the outputs.
template <class T>
void conquer(const Context& context, const Matrices<T>& p, const T* heads, const DividedPlan& plan,
             int64_t planned, const Watch& watch) {
  requirePlan(plan.levels > 0, "dividing takes at least one merge");
  const int order = orderOf(p.order()), leaf = ceilDiv(order, 1 << plan.levels);
  const int padded = leaf << plan.levels;
  const int64_t slots = p.batch * padded, square = p.u ? slots * padded : 0;
  const Scratch<T> lines(context, 3 * slots);
  // Levels alternate between these two, and the root's children are in the larger.
  const Scratch<T> larger(context, square), smaller(context, square / 2);
  const Scratch<T> space(context, 2 * square);
  T* const weights = p.u ? space.get() : nullptr;
  const auto vectorsAt = [&](int depth) {
    return p.u && depth > 0 ? (depth % 2 == 1 ? larger : smaller).get() : nullptr;
  };
  Level<T> level{.d = heads,
                 .e = heads + p.batch * order,
                 .batch = p.batch,
                 .order = order,
                 .padded = padded,
                 .size = leaf,
                 .values = lines.get(),
                 .first = lines.get() + slots,
                 .last = lines.get() + 2 * slots,
                 .vectors = vectorsAt(plan.levels),
                 .fault = p.fault};

  solveLeaves(context, level, plan.leaves);
  for (int depth = plan.levels - 1; depth >= 0; --depth) {
    const Level<T> children = level;
    const int64_t half = level.size, size = 2 * half, count = 2 * (padded / half);
    level.size *= 2, level.vectors = vectorsAt(depth);
    checkpoint(context, watch, static_cast<double>(half * half) / padded / padded);
    mergeNodes(context, level, plan.termsPerLane, weights, depth == 0 ? p.s : nullptr);
    if (p.u && depth == 0) joinVectors(context, p, children, weights, planned);
    if (!level.vectors) continue;
    blockProduct<T>(context, p.batch * count, half, size, half, 1,
                    blockOf(dense(children.vectors, half, half)),
                    blockOf(dense(weights, size, half).transposed()), 0,
                    blockOf(dense(level.vectors, half, size)), planned * count);
  }
}

template <class T>
void transformBack(const Context& context, const Matrices<T>& p, const MatrixBatch<T>& tall,
                   const T* taus, const DividedPlan& plan, const Watch& watch) {
  const int64_t n = p.order();
  applyReflectors<T>(context,
                     {.batch = p.batch,
                      .m = p.rows(),
                      .columns = p.width(),
                      .count = n,
                      .v = tall,
                      .tau = taus,
                      .tauStride = n,
                      .c = p.left()},
                     plan.left, watch.part(kDivided, kHalfApplied));
  if (n == 1) return;
  applyReflectors<T>(context,
                     {.batch = p.batch,
                      .m = n - 1,
                      .columns = n,
                      .count = n - 1,
                      .v = tall.transposed().from(0, 1),
                      .tau = taus + p.batch * n,
                      .tauStride = n,
                      .c = p.right().from(0, 1)},
                     plan.right, watch.part(kHalfApplied, 1));
}

}  // namespace

template <class T>
void decomposeByDividing(const Context& context, const Matrices<T>& p, const DividedPlan& plan,
                         int64_t planned, const Watch& watch) {
  const int64_t pitch = inWords<T>(p.rows()), lines = p.batch * p.order();
  const Scratch<T> copy(context, lines * pitch), found(context, 4 * lines);
  const Scratch<int> keys(context, p.batch);
  const Reduction<T> reduction{.a = copy.get(),
                               .batch = p.batch,
                               .pitch = pitch,
                               .rows = orderOf(p.rows()),
                               .order = orderOf(p.order()),
                               .heads = found.get(),
                               .taus = found.get() + 2 * lines,
                               .keys = keys.get()};
  const MatrixBatch<T> tall = reduction.matrices();

  found.clear(context);
  copyNormalised<T>(context, {dense(p.a, p.m, p.n), p.batch, p.m, p.n},
                    p.wide() ? tall.transposed() : tall, keys.get());
  reduceToBidiagonal(context, reduction, plan, planned, watch.part(0, kReduced));
  conquer(context, p, reduction.heads, plan, planned, watch.part(kReduced, kDivided));
  if (p.u) transformBack(context, p, tall, reduction.taus, plan, watch);
  finishResults(context, p, keys.get());
}

template void decomposeByDividing(const Context&, const Matrices<float>&, const DividedPlan&,
                                  int64_t, const Watch&);
template void decomposeByDividing(const Context&, const Matrices<double>&, const DividedPlan&,
                                  int64_t, const Watch&);

}  // namespace batchlin::cuda::singular
