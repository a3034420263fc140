// Cuts QR into groups of members and levels of a tree, and launches its steps.
#include "cuda/qr/qr.h"

#include <optional>

#include "cuda/qr/reflectors.h"
#include "cuda/qr/wave.h"
#include "cuda/runtime/checkpoint.h"
#include "native/core/qr.h"

namespace batchlin::cuda {
namespace {

// Items whose R is written, with what their Q needs.
template <class T>
class Factored {
 public:
  Factored(const Context& context, const FactorStep<T>& step, const WavePlan& plan, bool keeps,
           const Watch& watch)
      : context_(context) {
    if (plan.strips > 0) {
      wave_.emplace(context, step, plan, keeps, watch);
      if (!keeps) wave_.reset();
      return;
    }
    if (keeps) store_.emplace(context, step.items, step.source.runs.rows, step.count);
    factorTiles(context, step, keeps ? store_->view() : Reflectors<T>{});
  }

  void formQ(const ReflectStep<T>& step, const Watch& watch) const {
    if (wave_) return wave_->formQ(step, watch);
    reflectTiles(context_, step, store_->view());
  }

 private:
  const Context& context_;
  std::optional<Wave<T>> wave_;
  std::optional<ReflectorStore<T>> store_;
};

// Room for `count` numbers, or for none.
template <class T>
class Room {
 public:
  Room(const Context& context, bool wanted, int64_t count) {
    if (wanted) memory_.emplace(context.pool, count * sizeof(T));
  }
  T* orElse(T* other) const { return memory_ ? reinterpret_cast<T*>(memory_->data()) : other; }

 private:
  std::optional<Workspace> memory_;
};

template <class T>
FactorStep<T> stepOf(const QrJob<T>& job, const Runs& runs, T* r, int32_t* exponents) {
  return {.items = static_cast<int>(job.batch * runs.perMember.value()),
          .count = orderOf(job.reflectors()),
          .source = {job.a, job.b, job.n, job.columns(), runs},
          .r = r,
          .rRows = job.rows(),
          .exponents = exponents};
}

template <class T>
void factorShort(const Context& context, const QrJob<T>& job) {
  factorInWarps(context, stepOf(job, Runs::whole(job.m), job.r, job.exponents), job.q);
}

// One level. If a member has more than `leafRows` rows, the stack of its runs' Rs is factored in
// turn, and its Q is what the runs' reflectors are applied to.
template <class T>
void factorLevel(const Context& context, const QrJob<T>& job, int64_t leafRows,
                 const WavePlan& plan, const Watch& watch) {
  const bool isCut = job.m > leafRows;
  const Runs runs = isCut ? Runs::of(leafRows, job.m) : Runs::whole(job.m);
  const int64_t columns = job.columns();
  requirePlan(job.batch * runs.perMember.value() <= 1 << 30, "a group is too large");
  const int items = job.batch * runs.perMember.value(), count = orderOf(job.reflectors());

  const Room<T> stack(context, isCut, items * columns * count);
  const Room<T> seeds(context, isCut && job.q, int64_t{items} * count * count);
  const Room<int32_t> exponents(context, isCut && job.exponents, items * columns);
  const FactorStep<T> step =
      stepOf(job, runs, stack.orElse(job.r), exponents.orElse(job.exponents));
  const double share = job.q ? 0.5 : 1, ownShare = isCut ? 0.8 * share : share;
  const Factored<T> factored(context, step, plan, job.q != nullptr, watch.part(0, ownShare));
  if (isCut) {
    checkpoint(context, watch, ownShare);
    if (job.exponents) alignRuns(context, step, job.exponents);
    QrJob<T> above = job;
    above.m = runs.perMember.value() * job.n;
    above.a = {step.r, columns, 1, above.m * columns};
    above.b = above.a.from(0, 0, job.n);
    above.q = seeds.orElse(nullptr), above.exponents = nullptr;
    // Runs of whole triangles keep each seed triangular, whatever the rank.
    factorLevel(context, above, leafRows / job.n * job.n, plan, watch.part(ownShare, share));
  }
  if (!job.q) return;
  factored.formQ({.items = items,
                  .count = count,
                  .target = {job.q, job.rows(), 1, job.m * job.rows()},
                  .columns = job.rows(),
                  .runs = runs,
                  .seed = seeds.orElse(nullptr)},
                 watch.part(share, 1));
}

template <class T>
void checkPlan(const QrJob<T>& job, const QrPlan& plan) {
  requirePlan(plan.route >= QrRoute::Tiny, "QR has no such route on a GPU");
  requirePlan(plan.groupSize <= 1 << 30, "a group is too large");
  if (plan.route == QrRoute::Tree) {
    requirePlan(plan.leafRows >= 2 * job.n && !job.complete, "a tree's runs are too short");
    requirePlan(job.m / plan.leafRows < 1 << 30, "a tree has too many runs");
  } else {
    requirePlan((plan.wave.strips > 0) == (plan.route == QrRoute::Wave), "only a wave has strips");
  }
}

}  // namespace

template <class T>
void factorQr(const Context& context, const QrJob<T>& job, const QrPlan& plan, const Watch& watch) {
  checkPlan(job, plan);
  int64_t groupSize = plan.groupSize;
  if (inSteps(context, watch)) {
    // Reflectors that act one at a time have a tenth of a product's rate.
    const double flops = 20.0 * job.m * job.columns() * job.reflectors();
    groupSize = std::clamp<double>(stepFlops(context, sizeof(T)) / flops, 1, groupSize);
  }
  const int64_t leafRows = plan.route == QrRoute::Tree ? plan.leafRows : job.m;
  forGroups(context, watch, job.batch, groupSize,
            [&](int64_t first, int64_t count, const Watch& part) {
              if (plan.route == QrRoute::Tiny) return factorTiny(context, job.part(first, count));
              if (plan.route == QrRoute::Warp) return factorShort(context, job.part(first, count));
              factorLevel(context, job.part(first, count), leafRows, plan.wave, part);
            });
}

template void factorQr(const Context&, const QrJob<float>&, const QrPlan&, const Watch&);
template void factorQr(const Context&, const QrJob<double>&, const QrPlan&, const Watch&);

void qr(const Context& context, const QrParams& params) {
  withFloatType(params.dtype, [&]<class T>() {
    if (params.n > 0) return factorQr(context, params.job<T>(), params.plan, params.watch);
    writeIdentity(context, params.identity<T>());
  });
}

}  // namespace batchlin::cuda
