// Cuts QR into groups of members, levels of a tree and panels, and launches its steps.
#include "cuda/qr/qr.h"

#include <optional>

#include "cuda/qr/reflectors.h"
#include "cuda/qr/tile_shape.h"
#include "cuda/runtime/checkpoint.h"
#include "native/core/qr.h"

namespace batchlin::cuda {
namespace {

// Zeroed flags for each item, and `measured` magnitudes.
class FlagBoard {
 public:
  FlagBoard(const Context& context, int64_t items, int64_t count, int64_t measured)
      : memory_(context.pool, (items * (count + 1) + measured) * sizeof(int)) {
    const size_t bytes = (items * (count + 1) + measured) * sizeof(int);
    check(cudaMemsetAsync(memory_.data(), 0, bytes, context.stream), "clearing flags");
    int* const words = reinterpret_cast<int*>(memory_.data());
    flags = {words, count, words + items * count};
    magnitudes = reinterpret_cast<unsigned*>(flags.spoilt + items);
  }

  QrFlags flags;
  unsigned* magnitudes;

 private:
  Workspace memory_;
};

// The columns from k to k + width of a gathered matrix, from row k down.
template <class T>
FactorStep<T> panelOf(const FactorStep<T>& whole, int k, int width) {
  const Reflectors<T> place = whole.reflectors.from(k);
  const MatrixBatch<const T> columns{place.v, 1, place.pitch, place.member};
  return {.items = whole.items,
          .count = width,
          .source = {columns, {}, width, width, Runs::whole(place.pitch - k)},
          .reflectors = place,
          .r = whole.r.from(0, k, k),
          .rRows = width,
          .flags = {whole.flags.ready + k, whole.flags.member, nullptr}};
}

template <class T>
void factorByPanels(const Context& context, const FactorStep<T>& step, const ReflectorPlan& plan,
                    const Watch& watch) {
  const int64_t rows = step.source.runs.rows, columns = step.source.columns;
  const PanelUpdater<T> updater(context, step.items, plan.groupSize, plan.panel, columns);
  gatherScaled(context, step);

  PanelWidths widths{static_cast<int>(plan.panel), 0};
  for (int k = 0; k < step.count; k += widths.width) {
    if (k > 0)
      checkpoint(context, watch, 1 - (rows - k) * 1.0 * (step.count - k) / rows / step.count);
    const int end = std::min(k + widths.width, step.count);
    if (rows - k <= kMostTileRows<T>) {
      factorTiles(context, panelOf(step, k, end - k), plan.threads);
    } else {
      // A long panel reads each column once for every earlier one, so it is kept narrow.
      for (int inner = k; inner < end; inner += kPanelStep) {
        const int width = std::min(kPanelStep, end - inner);
        factorLongPanel(context, panelOf(step, inner, width));
        updater.updateFollowing(step.reflectors.from(inner), rows - inner, width,
                                end - inner - width);
      }
      widths.longEnd = end;
    }
    updater.updateFollowing(step.reflectors.from(k), rows - k, end - k, columns - end);
  }
  finishR(context, step, widths);
}

// Writes each item's R, and gives its reflectors if they are wanted or were needed.
template <class T>
std::optional<ReflectorStore<T>> factorItems(const Context& context, FactorStep<T> step, bool keeps,
                                             const ReflectorPlan& plan, const Watch& watch) {
  const int64_t rows = step.source.runs.rows, columns = step.source.columns;
  const bool byPanels = plan.panel > 0;
  const bool isChain = !byPanels && TileShape::of<T>(rows, columns, plan.threads).parts > 1;
  std::optional<ReflectorStore<T>> store;
  if (keeps || byPanels || isChain) {
    store.emplace(context, step.items, rows, byPanels ? columns : step.count, step.count);
    step.reflectors = store->view();
  }
  // Runs whose Rs stay scaled must agree on the scale.
  const bool measures = byPanels || (step.exponents && step.source.runs.perMember.value() > 1);
  std::optional<FlagBoard> board;
  if (measures || isChain) {
    board.emplace(context, step.items, step.count, measures ? step.entryOf(step.items, 0) : 0);
    step.flags = board->flags;
  }
  if (measures) {
    measureColumns(context, step, board->magnitudes);
    step.magnitudes = board->magnitudes;
  }
  if (byPanels) {
    factorByPanels(context, step, plan, watch);
  } else {
    factorTiles(context, step, plan.threads);
    if (isChain) spoilR(context, step);
  }
  if (!keeps) store.reset();
  return store;
}

// One level. If a member has several runs, the stack of their Rs is factored in turn, and its Q is
// what the runs' reflectors are applied to.
template <class T>
void factorLevel(const Context& context, const QrJob<T>& job, const QrPlan& plan,
                 const Watch& watch) {
  const bool isCut = plan.route == QrRoute::Tree && job.m > plan.leafRows;
  const Runs runs = isCut ? Runs::of(plan.leafRows, job.m) : Runs::whole(job.m);
  const int64_t items = job.batch * runs.perMember.value(), columns = job.columns();
  requirePlan(items <= 1 << 30 && columns <= 1 << 30, "a group is too large");
  const int count = orderOf(job.reflectors());
  ReflectorPlan level = plan.reflectors;
  level.groupSize *= runs.perMember.value();

  std::optional<Workspace> stack, stackQ;
  if (isCut) stack.emplace(context.pool, items * count * columns * sizeof(T));
  if (isCut && job.q) stackQ.emplace(context.pool, items * count * count * sizeof(T));
  T* const r = stack ? reinterpret_cast<T*>(stack->data()) : job.r;
  T* const seed = stackQ ? reinterpret_cast<T*>(stackQ->data()) : nullptr;

  const double factored = job.q ? 0.5 : 1, ownShare = isCut ? 0.8 * factored : factored;
  const auto store = factorItems<T>(context,
                                    {.items = static_cast<int>(items),
                                     .count = count,
                                     .source = {job.a, job.b, job.n, columns, runs},
                                     .reflectors = {},
                                     .r = {r, columns, 1, job.rows() * columns},
                                     .rRows = job.rows(),
                                     .flags = {},
                                     .exponents = job.exponents},
                                    job.q != nullptr, level, watch.part(0, ownShare));
  if (isCut) {
    checkpoint(context, watch, ownShare);
    QrJob<T> above = job;
    above.m = runs.perMember.value() * job.n;
    above.a = {r, columns, 1, above.m * columns};
    above.b = above.a.from(0, 0, job.n);
    above.q = seed, above.exponents = nullptr;
    factorLevel(context, above, plan, watch.part(ownShare, factored));
  }
  if (!job.q) return;
  reflect<T>(context,
             {.items = static_cast<int>(items),
              .count = count,
              .reflectors = store->view(),
              .target = {job.q, job.rows(), 1, job.m * job.rows()},
              .columns = job.rows(),
              .runs = runs,
              .seed = seed},
             level, watch.part(factored, 1));
}

template <class T>
void checkPlan(const QrJob<T>& job, const QrPlan& plan) {
  const ReflectorPlan& how = plan.reflectors;
  requirePlan(plan.route >= QrRoute::Tiny, "QR has no such route on a GPU");
  if (plan.route == QrRoute::Tree) {
    requirePlan(plan.leafRows >= 2 * job.n && !job.complete, "a tree's runs are too short");
    requirePlan(job.m / plan.leafRows < 1 << 30, "a tree has too many runs");
    return;
  }
  requirePlan((how.panel > 0) == (plan.route == QrRoute::Blocked), "only 'blocked' has panels");
  if (plan.route == QrRoute::Block) {
    requirePlan(TileShape::of<T>(job.m, job.columns(), how.threads).parts == 1,
                "the matrix does not fit one block");
  }
}

}  // namespace

template <class T>
void factorQr(const Context& context, const QrJob<T>& job, const QrPlan& plan, const Watch& watch) {
  checkPlan(job, plan);
  int64_t groupSize = plan.reflectors.groupSize;
  if (watch.active()) {
    // Reflectors that act one at a time have a tenth of a product's rate.
    const double flops = 20.0 * job.m * job.columns() * job.reflectors();
    groupSize = std::clamp<double>(kStepFlops / flops, 1, groupSize);
  }
  forGroups(context, watch, job.batch, groupSize,
            [&](int64_t first, int64_t count, const Watch& part) {
              if (plan.route == QrRoute::Tiny) return factorTiny(context, job.part(first, count));
              factorLevel(context, job.part(first, count), plan, part);
            });
}

template void factorQr(const Context&, const QrJob<float>&, const QrPlan&, const Watch&);
template void factorQr(const Context&, const QrJob<double>&, const QrPlan&, const Watch&);

void qr(const Context& context, const QrParams& params) {
  withFloatType(params.dtype, [&]<class T>() {
    if (params.n > 0) return factorQr(context, params.job<T>(), params.plan, params.watch);
    applyReflectors(context, params.identity<T>(), params.plan.reflectors, params.watch);
  });
}

}  // namespace batchlin::cuda
