// Applies the reflectors that other factorisations bring: one at a time, or by products.
#include "cuda/qr/reflectors.h"

#include "cuda/matmul/block_product.h"
#include "cuda/qr/qr.h"
#include "cuda/runtime/checkpoint.h"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

template <class T>
Block<T> blockOf(const MatrixBatch<T>& x) {
  return {x.at, x.row, x.column, x.member};
}

// Lines of workspace start on 32-byte sectors.
template <class T>
int64_t pitchFor(int64_t length) {
  return ceilDiv(length, 2 * kWordOf<T>) * 2 * kWordOf<T>;
}

// Compact-WY updates: two large products for each panel, with a substitution between.
template <class T>
void reflectByPanels(const Context& context, const ReflectorJob<T>& job, const Reflectors<T>& all,
                     const ReflectorPlan& plan, const Watch& watch) {
  requirePlan(plan.panel % kPanelStep == 0 && plan.panel <= kWidestPanel,
              "a panel's width is not 32, 64, 96 or 128");
  const int64_t pitch = pitchFor<T>(plan.panel + job.columns), each = plan.panel * pitch;
  const Workspace memory(context.pool, job.batch * each * sizeof(T));
  const MatrixBatch<T> gram{reinterpret_cast<T*>(memory.data()), pitch, 1, each};
  const MatrixBatch<T> sums = gram.from(0, 0, plan.panel);

  const int64_t panels = ceilDiv(job.count, plan.panel);
  for (int64_t turn = 0; turn < panels; ++turn) {
    if (turn > 0) checkpoint(context, watch, 1.0 * turn / panels);
    const int64_t k = (job.transposed ? turn : panels - 1 - turn) * plan.panel;
    // In a triangle, a reflector does nothing to the columns before its own.
    const int64_t left = job.fromIdentity ? k : 0, rows = job.m - k, columns = job.columns - left;
    if (columns <= 0) continue;
    const int width = std::min(plan.panel, job.count - k);
    const Reflectors<T> panel = all.from(k);
    const Block<T> v{panel.v, 1, panel.pitch, panel.member}, c = blockOf(job.c).from(k, left);
    blockProduct<T>(context, job.batch, width, width, rows, 1, v.transposed(), v, 0, blockOf(gram),
                    plan.groupSize);
    blockProduct<T>(context, job.batch, width, columns, rows, 1, v.transposed(), c, 0,
                    blockOf(sums), plan.groupSize);
    solveWeights<T>(context, {static_cast<int>(job.batch), width, columns, gram, sums, panel.tau,
                              panel.tauMember, job.transposed});
    blockProduct<T>(context, job.batch, rows, columns, width, -1, v, blockOf(sums), 1, c,
                    plan.groupSize);
  }
}

template <class T>
void reflectGroup(const Context& context, const ReflectorJob<T>& job, const ReflectorPlan& plan,
                  const Watch& watch) {
  const ReflectorStore<T> store(context, job.batch, job.m, job.count);
  packReflectors(context, job, store.view());
  if (plan.panel > 0) {
    if (job.fromIdentity) writeIdentity(context, job);
    return reflectByPanels(context, job, store.view(), plan, watch);
  }
  reflectTiles<T>(context,
                  {.items = static_cast<int>(job.batch),
                   .count = orderOf(job.count),
                   .target = job.c,
                   .columns = job.columns,
                   .runs = Runs::whole(job.m),
                   .readsTarget = !job.fromIdentity,
                   .transposed = job.transposed},
                  store.view());
}

}  // namespace

template <class T>
void applyReflectors(const Context& context, const ReflectorJob<T>& job, const ReflectorPlan& plan,
                     const Watch& watch) {
  if (job.count == 0) {
    if (job.fromIdentity) writeIdentity(context, job);
    return;
  }
  requirePlan(plan.groupSize <= 1 << 30, "a group is too large");
  forGroups(context, watch, job.batch, plan.groupSize,
            [&](int64_t first, int64_t members, const Watch& part) {
              ReflectorJob<T> group = job;
              group.batch = members, group.v = job.v.from(first), group.c = job.c.from(first);
              group.tau += first * job.tauStride;
              reflectGroup(context, group, plan, part);
            });
}

template void applyReflectors(const Context&, const ReflectorJob<float>&, const ReflectorPlan&,
                              const Watch&);
template void applyReflectors(const Context&, const ReflectorJob<double>&, const ReflectorPlan&,
                              const Watch&);

}  // namespace batchlin::cuda
