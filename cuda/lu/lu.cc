// Sends LU to its route, and orders the launches of the blocked one.
#include "cuda/lu/lu.h"

#include "cuda/lu/routes.h"
#include "cuda/runtime/checkpoint.h"
#include "cuda/runtime/memory_pool.h"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

// Right-looking at three widths: the plan's, kMostSolvedRows, and a panel's. The wider the level,
// the more of the work is its own, and the deeper its products are.
template <class T>
class BlockedLu {
 public:
  BlockedLu(const Context& context, const LuBatch<T>& batch, const LuPlan& plan, const Watch& watch)
      : context_(context),
        plan_(plan),
        watch_(watch),
        moves_(context.pool, batch.batch * batch.n * sizeof(RowMove)),
        mailBytes_(batch.n > plan.panelRows ? batch.batch * blocksFor(batch.n) * mailBytes<T>()
                                            : 0),
        mail_(context.pool, mailBytes_),
        batch_(batch) {
    batch_.moves = reinterpret_cast<RowMove*>(moves_.data());
  }

  void run(const T* a, const T* scales) {
    if (mailBytes_ > 0) {
      check(cudaMemsetAsync(mail_.data(), 0, mailBytes_, context_.stream), "clearing flags");
    }
    if (a != batch_.factor || scales) copyScaled(context_, batch_, a, scales);
    factor({0, batch_.n}, static_cast<int>(plan_.outerWidth));
  }

 private:
  int64_t blocksFor(int rows) const { return ceilDiv<int64_t>(rows, plan_.sharedRows); }

  // Factors these columns, from their diagonal down, `width` of them at a time.
  void factor(Span columns, int width) {
    for (int left = columns.begin; left < columns.end; left += width) {
      const Span part{left, std::min(left + width, columns.end)};
      if (width == kPanelWidth) {
        factorOnePanel(left);
      } else {
        factor(part, width > kMostSolvedRows ? kMostSolvedRows : kPanelWidth);
      }
      const Span right{part.end, columns.end};
      const bool atOnce = part.size() <= kMostSolvedRows;
      finishRows(context_, batch_, {part, columns, false, atOnce});
      if (!atOnce) solve(part, right);
      update({part.end, batch_.n}, right, part);
    }
  }

  void factorOnePanel(int left) {
    const int rows = batch_.n - left;
    const double remaining = static_cast<double>(rows) / batch_.n;
    if (left % kMostSolvedRows == 0 && left > 0) {
      checkpoint(context_, watch_, 1 - remaining * remaining);
    }
    if (rows <= plan_.panelRows) return factorPanel(context_, batch_, left);
    if (blocksFor(rows) > plan_.mostBlocks) return factorPanelInMemory(context_, batch_, left);
    factorSharedPanel(context_, batch_, left, static_cast<int>(plan_.sharedRows), mail_.data());
  }

  // Turns these rows of `columns` into rows of U.
  void solve(Span rows, Span columns) {
    if (columns.size() == 0) return;
    for (int top = rows.begin; top < rows.end; top += kMostSolvedRows) {
      const Span part{top, std::min(top + kMostSolvedRows, rows.end)};
      update(part, columns, {rows.begin, top});
      finishRows(context_, batch_, {part, columns, true, true});
    }
  }

  void update(Span rows, Span columns, Span terms) {
    if (rows.size() == 0 || columns.size() == 0 || terms.size() == 0) return;
    if (!plan_.tensorCores) return updatePlainly(context_, batch_, rows, columns, terms);
    blockProduct<T>(context_, batch_.batch, rows.size(), columns.size(), terms.size(), -1,
                    batch_.block(rows.begin, terms.begin), batch_.block(terms.begin, columns.begin),
                    1, batch_.block(rows.begin, columns.begin), plan_.batch);
  }

  const Context& context_;
  const LuPlan& plan_;
  const Watch& watch_;
  const Workspace moves_;
  const size_t mailBytes_;
  const Workspace mail_;
  LuBatch<T> batch_;
};

template <class T>
void requireBlockedPlan(const Context& context, const LuPlan& plan) {
  const auto isWhole = [](int64_t size, int step, int most) {
    return size >= step && size % step == 0 && size <= most;
  };
  requirePlan(isWhole(plan.panelRows, kPanelWidth, kMostPanelRows<T>) &&
                  isWhole(plan.sharedRows, kPanelWidth, kMostPanelRows<T>),
              "a thread block cannot hold that many rows");
  requirePlan(isWhole(plan.outerWidth, kMostSolvedRows, 1 << 20), "its width is not whole blocks");
  requirePlan(plan.mostBlocks <= std::min(context.facts.multiprocessors, kPanelWidth * 2),
              "the blocks that share a panel could not all run at once");
}

template <class T>
void factorInGroups(const Context& context, const LuParams& p) {
  const int n = orderOf(p.n);
  const bool whole = p.plan.route == LuRoute::Block;
  if (!whole) requireBlockedPlan<T>(context, p.plan);
  const auto stepSize = static_cast<int64_t>(std::max(kStepFlops / (1.0 * n * n * n), 1.0));
  const auto run = [&](int64_t first, int64_t count, const Watch& watch) {
    const LuBatch<T> batch{static_cast<T*>(p.factor) + first * n * n,
                           p.permutation + first * n,
                           p.info + first,
                           p.exchanges ? p.exchanges + first : nullptr,
                           nullptr,
                           count,
                           n};
    const T* const a = static_cast<const T*>(p.a) + first * n * n;
    const T* const scales = p.scales ? static_cast<const T*>(p.scales) + first : nullptr;
    if (whole) return factorWhole(context, batch, a, scales);
    BlockedLu<T>(context, batch, p.plan, watch).run(a, scales);
  };
  forGroups(context, p.watch, p.batch, p.watch.active() ? stepSize : p.batch, run);
}

}  // namespace

void lu(const Context& context, const LuParams& params) {
  requirePlan(params.plan.route >= LuRoute::Thread, "its route is the CPU's");
  if (params.plan.route == LuRoute::Thread) return luByThreads(context, params);
  if (params.plan.route == LuRoute::Warp) return luByWarps(context, params);
  requirePlan(params.goal == LuGoal::Factor, "only the routes 'thread' and 'warp' are fused");
  withFloatType(params.dtype, [&]<class T>() { factorInGroups<T>(context, params); });
}

}  // namespace batchlin::cuda
