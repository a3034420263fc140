// Shares QR among threads: by runs of members in lanes, by items, or by the strips of a few items.
//
// An item is one matrix that is factored: a member of the batch, or one run of its rows. A strip
// applies the reflectors of the strips before it as they appear, and then makes its own.
#include "native/cpu/qr/qr.h"

#include <memory>

#include "native/core/qr.h"
#include "native/cpu/qr/strips.h"
#include "native/cpu/runtime/tally.h"

namespace batchlin::cpu {
namespace {

constexpr double kCyclesPerRun = 1e5;
// With fewer items than this for each thread, an item's strips are shared out too.
constexpr int kItemsPerThread = 3;

void requirePlan(bool holds, const char* what) {
  if (!holds) throw Error(ErrorCode::Option, std::string("the plan does not fit: ") + what);
}

template <class T>
void factorInLanes(Context& context, const QrJob<T>& job, const Watch& watch) {
  const bool isDense = job.a.column == 1 && job.a.row == job.n && job.a.member == job.m * job.n;
  requirePlan(isDense && job.extra == 0 && std::max(job.m, job.n) <= kLargestInterleavedQr,
              "A is not small and dense");
  const QrKernels<T>& kernels = qrKernelsBeside<T>(context.kernels);
  const double cyclesEach = 10 + job.m * job.n * (2.0 + 1.0 * job.n / kernels.lanes);
  const int64_t perRun = ceilDiv(kCyclesPerRun / cyclesEach, kMostLanes) * kMostLanes;
  const int64_t runs = ceilDiv(job.batch, perRun);
  const int width = context.pool.widthFor(runs, job.batch * cyclesEach);
  const int64_t perThread = interleavedQrVectors(job) * kMostLanes;
  const Workspace<T> scratch(context.memory, width * perThread);
  Tally tally(watch, runs);
  context.pool.forEach(runs, width, [&](int64_t run, int slot) {
    const FloatMode mode(Subnormals::Keep);
    kernels.factorInterleaved(job.part(run * perRun, std::min(perRun, job.batch - run * perRun)),
                              scratch.data() + slot * perThread);
    tally.add(1);
  });
}

// The strips of some items, and the threads that work on them.
template <class T>
class Crew {
 public:
  // With `keeps`, all items' strips last as long as this does.
  Crew(Context& context, int64_t items, int64_t rows, int64_t columns, int64_t count,
       int64_t targetColumns, bool keeps)
      : pool_(context.pool),
        kernels_(qrKernelsBeside<T>(context.kernels)),
        shape_(kernels_, rows, columns, count),
        items_(items),
        width_(pool_.widthFor(
            items * shape_.stripsFor(std::max(columns, targetColumns)),
            1.0 * items * rows * (columns + targetColumns) * (2.0 + 1.0 * count / kernels_.lanes))),
        isInPhases_(keeps || (width_ > 1 && items < kItemsPerThread * width_)),
        memory_(context.memory,
                std::max<int64_t>((isInPhases_ ? items : width_) * shape_.elements(), 1)),
        scratch_(context.memory, targetColumns > 0 ? width_ * shape_.stripElements() : 1) {}

  const Strips<T>& shape() const { return shape_; }

  // A pass over all items: body(item, its strips, part, scratch for a strip) for each of `parts`.
  struct Phase {
    int64_t parts;
    std::function<void(int64_t, const Strips<T>&, int64_t, T*)> body;
  };

  // An item goes through the phases in order, and its parts of one start in order.
  void run(std::initializer_list<Phase> phases, const Watch& watch) const {
    double parts = 0;
    for (const Phase& phase : phases) parts += phase.parts;
    Tally tally(watch, parts * items_);
    const auto work = [&](const Phase& phase, int64_t item, int64_t part, int slot) {
      phase.body(item, shape_.in(memory_.data(), isInPhases_ ? item : slot), part,
                 scratch_.data() + slot * shape_.stripElements());
      tally.add(1);
    };
    if (isInPhases_) {
      for (const Phase& phase : phases) {
        pool_.forEach(items_ * phase.parts, width_, [&](int64_t index, int slot) {
          work(phase, index % items_, index / items_, slot);
        });
      }
      return;
    }
    pool_.forEach(items_, width_, [&](int64_t item, int slot) {
      for (const Phase& phase : phases) {
        for (int64_t part = 0; part < phase.parts; ++part) work(phase, item, part, slot);
      }
    });
  }

 private:
  Pool& pool_;
  const QrKernels<T>& kernels_;
  const Strips<T> shape_;
  const int64_t items_;
  const int width_;
  const bool isInPhases_;
  const Workspace<T> memory_, scratch_;
};

struct Progress {
  std::atomic<int64_t> panels{0};
  std::atomic<bool> isSpoilt{false};
};

// One level. If a member has more than `leafRows` rows, the stack of its runs' Rs is factored in
// turn, and its Q is what the runs' reflectors are applied to.
template <class T>
void factorLevel(Context& context, const QrJob<T>& job, int64_t leafRows, const Watch& watch) {
  const int64_t rows = std::min(leafRows, job.m), runs = ceilDiv(job.m, rows),
                items = job.batch * runs;
  const int64_t columns = job.columns(), count = job.reflectors(), area = job.rows() * columns;
  const bool isCut = runs > 1;
  const Crew<T> crew(context, items, rows, columns, count, job.q ? job.rows() : 0, isCut && job.q);
  const Workspace<T> stack(context.memory,
                           isCut ? items * (area + (job.q ? count * count : 0)) : 1);
  T *const r = isCut ? stack.data() : job.r, *const seeds =
                                                 isCut && job.q ? r + items * area : nullptr;
  const auto progress = std::make_unique<Progress[]>(items);
  Waiters waiters;

  const auto runOf = [&](auto matrices, int64_t item) {
    return matrices.from(item / runs, item % runs * rows);
  };
  const auto rowsOf = [&](int64_t item) { return std::min(rows, job.m - item % runs * rows); };
  const auto factor = [&](int64_t item, const Strips<T>& strips, int64_t s, T*) {
    Progress& own = progress[item];
    if (!strips.gather(s, runOf(job.a, item), job.n, runOf(job.b, item), rowsOf(item)))
      own.isSpoilt = true;
    strips.factor(s, [&](int64_t p) {
      if (own.panels <= p) waiters.waitUntil([&] { return own.panels > p; });
    });
    if (s >= strips.panels()) return;
    own.panels = s + 1;
    waiters.wake();
  };
  const auto writeR = [&](int64_t item, const Strips<T>& strips, int64_t s, T*) {
    if (!progress[item].isSpoilt) return strips.writeR(s, r + item * area, job.rows());
    if (s > 0) return;
    std::fill_n(r + item * area, area, std::numeric_limits<T>::quiet_NaN());
    strips.spoil();
  };
  const int64_t qStrips = job.q ? crew.shape().stripsFor(job.rows()) : 0;
  // The last strips have the most to do.
  const auto formQ = [&](int64_t item, const Strips<T>& strips, int64_t turn, T* scratch) {
    const MatrixBatch<T> q{job.q, job.rows(), 1, job.m * job.rows()};
    strips.reflect(qStrips - 1 - turn,
                   {.c = runOf(q, item),
                    .rows = rowsOf(item),
                    .columns = job.rows(),
                    .seed = seeds ? seeds + item * count * count : nullptr},
                   scratch);
  };

  const int64_t strips = crew.shape().strips();
  if (!isCut) return crew.run({{strips, factor}, {strips, writeR}, {qStrips, formQ}}, watch);
  const double factored = job.q ? 0.5 : 1, ownShare = 0.8 * factored;
  crew.run({{strips, factor}, {strips, writeR}}, watch.part(0, ownShare));
  QrJob<T> above = job;
  above.m = runs * job.n, above.q = seeds;
  above.a = {r, columns, 1, above.m * columns};
  above.b = above.a.from(0, 0, job.n);
  // Runs of whole triangles keep each seed triangular, whatever the rank.
  factorLevel(context, above, leafRows / job.n * job.n, watch.part(ownShare, factored));
  crew.run({{qStrips, formQ}}, watch.part(factored, 1));
}

}  // namespace

template <class T>
void factorQr(Context& context, const QrJob<T>& job, const QrPlan& plan, const Watch& watch) {
  requirePlan(plan.route <= QrRoute::Stacked, "QR has no such route on the CPU");
  if (plan.route == QrRoute::Interleaved) return factorInLanes(context, job, watch);
  if (plan.route == QrRoute::Panel) return factorLevel(context, job, job.m, watch);
  requirePlan(plan.leafRows >= 2 * job.n && !job.complete, "the runs of rows are too short");
  factorLevel(context, job, plan.leafRows, watch);
}

template <class T>
void applyReflectors(Context& context, const ReflectorJob<T>& job, const Watch& watch) {
  if (job.count == 0 && !job.fromIdentity) return;
  const Crew<T> crew(context, job.batch, job.m, job.count, job.count, job.columns, false);
  const auto adopt = [&](int64_t item, const Strips<T>& strips, int64_t s, T*) {
    strips.adopt(s, job.v.from(item), job.tau + item * job.tauStride, job.m);
  };
  const int64_t targets = crew.shape().stripsFor(job.columns);
  const auto reflect = [&](int64_t item, const Strips<T>& strips, int64_t turn, T* scratch) {
    strips.reflect(targets - 1 - turn,
                   {job.c.from(item), job.m, job.columns, !job.fromIdentity, job.transposed},
                   scratch);
  };
  crew.run({{crew.shape().panels(), adopt}, {targets, reflect}}, watch);
}

template void factorQr(Context&, const QrJob<float>&, const QrPlan&, const Watch&);
template void factorQr(Context&, const QrJob<double>&, const QrPlan&, const Watch&);
template void applyReflectors(Context&, const ReflectorJob<float>&, const Watch&);
template void applyReflectors(Context&, const ReflectorJob<double>&, const Watch&);

void qr(Context& context, const QrParams& params) {
  const auto run = [&]<class T>(T) {
    if (params.n > 0) return factorQr(context, params.job<T>(), params.plan, params.watch);
    applyReflectors(context, params.identity<T>(), params.watch);
  };
  params.dtype == Dtype::Float64 ? run(double{}) : run(float{});
}

}  // namespace batchlin::cpu
