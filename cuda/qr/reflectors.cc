// Applies stored reflectors: those of QR, to form Q, and those that other factorisations bring.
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

template <class T>
MatrixBatch<T> columnsOf(const Reflectors<T>& reflectors) {
  return {reflectors.v, 1, reflectors.pitch, reflectors.member};
}

// The step's items are whole, and one stride apart.
template <class T>
void reflectByPanels(const Context& context, const ReflectStep<T>& step, const ReflectorPlan& plan,
                     const Watch& watch) {
  if (!step.readsTarget) seedTarget(context, step);
  const PanelUpdater<T> updater(context, step.items, plan.groupSize, plan.panel, step.columns);
  const int64_t panels = (step.count + plan.panel - 1) / plan.panel;
  for (int64_t turn = 0; turn < panels; ++turn) {
    if (turn > 0) checkpoint(context, watch, 1.0 * turn / panels);
    const int64_t k = (step.transposed ? turn : panels - 1 - turn) * plan.panel;
    // In a triangle, a reflector does nothing to the columns before its own.
    const int64_t left = step.readsTarget ? 0 : k;
    if (left >= step.columns) continue;
    updater.update(step.reflectors.from(k), step.runs.rows - k,
                   std::min(plan.panel, step.count - k), step.target.from(0, k, left),
                   step.columns - left, step.transposed);
  }
}

}  // namespace

template <class T>
PanelUpdater<T>::PanelUpdater(const Context& context, int items, int64_t planned, int64_t panel,
                              int64_t columns)
    : context_(context),
      items_(items),
      planned_(planned),
      memory_(context.pool, items * panel * pitchFor<T>(panel + columns) * sizeof(T)) {
  requirePlan(panel > 0 && panel % kPanelStep == 0 && panel <= kWidestPanel,
              "a panel's width is not 32, 64, 96 or 128");
  const int64_t pitch = pitchFor<T>(panel + columns);
  sums_ = {reinterpret_cast<T*>(memory_.data()), pitch, 1, panel * pitch};
}

template <class T>
void PanelUpdater<T>::updateFollowing(const Reflectors<T>& panel, int64_t rows, int width,
                                      int64_t columns) const {
  if (columns == 0) return;
  multiply(panel, rows, width, columnsOf(panel), width + columns, 0);
  subtract(panel, rows, width, columnsOf(panel).from(0, 0, width), columns, width, true);
}

template <class T>
void PanelUpdater<T>::update(const Reflectors<T>& panel, int64_t rows, int width,
                             const MatrixBatch<T>& target, int64_t columns, bool transposed) const {
  multiply(panel, rows, width, columnsOf(panel), width, 0);
  multiply(panel, rows, width, target, columns, pitchFor<T>(width));
  subtract(panel, rows, width, target, columns, pitchFor<T>(width), transposed);
}

template <class T>
void PanelUpdater<T>::multiply(const Reflectors<T>& panel, int64_t rows, int width,
                               const MatrixBatch<T>& right, int64_t columns,
                               int64_t firstSum) const {
  blockProduct<T>(context_, items_, width, columns, rows, 1, blockOf(columnsOf(panel).transposed()),
                  blockOf(right), 0, blockOf(sums_.from(0, 0, firstSum)), planned_);
}

template <class T>
void PanelUpdater<T>::subtract(const Reflectors<T>& panel, int64_t rows, int width,
                               const MatrixBatch<T>& target, int64_t columns, int64_t firstSum,
                               bool transposed) const {
  const MatrixBatch<T> weights = sums_.from(0, 0, firstSum);
  solveWeights<T>(context_,
                  {items_, width, columns, sums_, weights, panel.tau, panel.tauMember, transposed});
  blockProduct<T>(context_, items_, rows, columns, width, -1, blockOf(columnsOf(panel)),
                  blockOf(weights), 1, blockOf(target), planned_);
}

template <class T>
void reflect(const Context& context, const ReflectStep<T>& step, const ReflectorPlan& plan,
             const Watch& watch) {
  if (plan.panel == 0) return reflectTiles(context, step, plan.threads);
  if (step.runs.perMember.value() == 1) return reflectByPanels(context, step, plan, watch);

  // Products need whole runs, which the last of a member may not be.
  const int64_t each = step.runs.rows * step.columns;
  const Workspace padded(context.pool, step.items * each * sizeof(T));
  ReflectStep<T> whole = step;
  whole.target = {reinterpret_cast<T*>(padded.data()), step.columns, 1, each};
  whole.runs = Runs::whole(step.runs.rows);
  reflectByPanels(context, whole, plan, watch);
  joinRuns<T>(context, step, whole.target.at);
}

template <class T>
void applyReflectors(const Context& context, const ReflectorJob<T>& job, const ReflectorPlan& plan,
                     const Watch& watch) {
  if (job.count == 0 && !job.fromIdentity) return;
  const int count = orderOf(job.count);
  requirePlan(plan.groupSize <= 1 << 30, "a group is too large");
  forGroups(context, watch, job.batch, plan.groupSize,
            [&](int64_t first, int64_t members, const Watch& part) {
              ReflectorJob<T> group = job;
              group.batch = members, group.v = job.v.from(first),
              group.tau += first * job.tauStride;
              const ReflectorStore<T> store(context, members, job.m, std::max(count, 1), count);
              if (count > 0) packReflectors(context, group, store.view());
              reflect<T>(context,
                         {.items = static_cast<int>(members),
                          .count = count,
                          .reflectors = store.view(),
                          .target = job.c.from(first),
                          .columns = job.columns,
                          .runs = Runs::whole(job.m),
                          .readsTarget = !job.fromIdentity,
                          .transposed = job.transposed},
                         plan, part);
            });
}

template class PanelUpdater<float>;
template class PanelUpdater<double>;
template void reflect(const Context&, const ReflectStep<float>&, const ReflectorPlan&,
                      const Watch&);
template void reflect(const Context&, const ReflectStep<double>&, const ReflectorPlan&,
                      const Watch&);
template void applyReflectors(const Context&, const ReflectorJob<float>&, const ReflectorPlan&,
                              const Watch&);
template void applyReflectors(const Context&, const ReflectorJob<double>&, const ReflectorPlan&,
                              const Watch&);

}  // namespace batchlin::cuda
