// Runs the planned route of eigh. Large matrices are reduced to tridiagonal form, solved by divide
// and conquer, and their vectors turned back by the reduction's reflectors.
#include "cuda/eigh/eigh.h"

#include <cmath>

#include "cuda/common/geometry.h"
#include "cuda/eigh/reduction.h"
#include "cuda/eigh/tridiagonal.h"
#include "cuda/matmul/block_product.h"
#include "cuda/qr/qr.h"
#include "cuda/runtime/checkpoint.h"
#include "cuda/runtime/memory_pool.h"
#include "cuda/runtime/plan_check.h"
#include "native/core/eigh.h"

namespace batchlin::cuda {
namespace {

using namespace eigen;

// Of the time with vectors, for progress.
constexpr double kReduced = 0.7, kConquered = 0.85;
// A watched launch of the routes on chip takes about this many entries.
constexpr int64_t kStepEntries = 1 << 26;

void requireStages(const Context& context, const EighPlan& plan, int n) {
  const int streamed = plan.streamed.steps, blocks = plan.streamed.blocks;
  const int multiprocessors = context.facts.multiprocessors;
  requirePlan(streamed % kPanel == 0 && streamed < n, "the first stage is not of whole panels");
  bool fits = blocks == 1 || plan.groupSize <= multiprocessors / blocks;
  int steps = streamed;
  for (const HeldStage& stage : plan.heldStages()) {
    fits &= stage.side == 1 || stage.members <= multiprocessors / (stage.side * stage.side);
    steps += stage.steps;
  }
  requirePlan(steps == n, "the stages do not make up the reduction");
  requirePlan(fits, "the card cannot hold a launch's teams at once");
}

// Takes a panel's V and W from the upper triangle past it, in a few steps of a staircase.
template <class T>
void updateRest(const Context& context, const Reduction<T>& reduction, int first,
                Block<const T> panel, int64_t planned) {
  constexpr int kMostStairs = 4, kStairStep = 64;
  // A stair saves the traffic of its empty corner, which must repay a launch.
  constexpr int64_t kEntriesToAStair = 1 << 22;
  const int64_t rest = reduction.n - first;
  const int stairs = std::clamp<int64_t>(planned * rest * rest / kEntriesToAStair, 1, kMostStairs);
  const int64_t height = ceilDiv(ceilDiv(rest, stairs), kStairStep) * kStairStep;
  const Block<T> a{reduction.a, reduction.pitch, 1, reduction.stride()};
  for (int64_t top = first; top < reduction.n; top += height) {
    const int64_t columns = reduction.n - top;
    blockProduct<T>(context, reduction.batch, std::min(height, columns), columns, 2 * kPanel, -1,
                    panel.from(0, top).transposed(), panel.from(kPanel, top), 1, a.from(top, top),
                    planned);
  }
}

template <class T>
void reduceByPanels(const Context& context, const Reduction<T>& reduction, const EighPlan& plan,
                    const Watch& watch) {
  const StreamedStage& stage = plan.streamed;
  const size_t bytes = panelBytes(reduction, stage.blocks);
  const Workspace scratch(context.pool, reduction.batch * bytes);
  const int64_t counters = stage.blocks == 1 ? 0 : reduction.batch * kArrivalsApart;
  const size_t arrivalBytes = counters * (stage.steps / kPanel) * sizeof(unsigned);
  const Workspace arrivals(context.pool, arrivalBytes);
  if (arrivalBytes > 0) {
    check(cudaMemsetAsync(arrivals.data(), 0, arrivalBytes, context.stream), "clearing memory");
  }
  const Block<const T> panel{reinterpret_cast<const T*>(scratch.data()), reduction.pitch, 1,
                             static_cast<int64_t>(bytes / sizeof(T))};
  for (int first = 0; first < stage.steps; first += kPanel) {
    if (first > 0) checkpoint(context, watch, static_cast<double>(first) / stage.steps);
    reducePanel(context, reduction, stage, first, scratch.data(),
                reinterpret_cast<unsigned*>(arrivals.data()) + first / kPanel * counters);
    updateRest(context, reduction, first + kPanel, panel, plan.groupSize);
  }
}

template <class T>
void reduce(const Context& context, const Reduction<T>& reduction, const EighPlan& plan,
            const Watch& watch) {
  // The time that is left goes as the square of the order, or thereabouts.
  const auto share = [&](int steps) { return 1 - std::pow(1 - 1.0 * steps / reduction.n, 2); };
  int done = plan.streamed.steps;
  if (done > 0) reduceByPanels(context, reduction, plan, watch.part(0, share(done)));
  for (const HeldStage& stage : plan.heldStages()) {
    const int end = done + stage.steps;
    if (done > 0) checkpoint(context, watch, share(done));
    forGroups(context, watch.part(share(done), share(end)), reduction.batch, stage.members,
              [&](int64_t first, int64_t count, const Watch&) {
                reduceOnChip(context, reduction.part(first, count), stage.side, done, end);
              });
    done = end;
  }
}

template <class T>
void solveGroup(const Context& context, const EighJob<T>& job, const EighPlan& plan,
                const Watch& watch) {
  const int n = job.n, order = paddedOrder(n);
  const int pitch = ceilDiv(n, Reduction<T>::kPitchStep) * Reduction<T>::kPitchStep;
  const int64_t entries = job.batch * n;
  const Workspace matrices(context.pool, (entries + job.batch) * pitch * sizeof(T));
  const Workspace lines(context.pool, 3 * entries * sizeof(T));
  const Workspace largest(context.pool, job.batch * sizeof(uint64_t));
  const Workspace square(context.pool, job.vectors ? job.batch * order * order * sizeof(T) : 0);
  T* const a = reinterpret_cast<T*>(matrices.data());
  T* const line = reinterpret_cast<T*>(lines.data());
  T* const vectors = reinterpret_cast<T*>(square.data());
  const Reduction<T> reduction{a + pitch,
                               job.batch,
                               n,
                               pitch,
                               line,
                               line + entries,
                               line + 2 * entries,
                               reinterpret_cast<uint64_t*>(largest.data()),
                               job.fault};

  beginReduction(context, job, reduction);
  reduce(context, reduction, plan, watch.part(0, kReduced));
  checkpoint(context, watch, kReduced);
  solveTridiagonal<T>(context, {job.batch, plan.groupSize, n, reduction.diagonal, reduction.beside,
                                job.values, vectors, job.fault});
  if (vectors && n > 2) {
    checkpoint(context, watch, kConquered);
    // The row of zeros is a first reflector that does nothing, and keeps the others aligned.
    ReflectorJob<T> back;
    back.batch = job.batch, back.m = back.columns = n, back.count = n - 1;
    back.v = {a, 1, pitch, reduction.stride()};
    back.tau = reduction.tau, back.tauStride = n;
    back.c = {vectors, order, 1, int64_t{order} * order};
    applyReflectors(context, back, plan.reflectors, watch.part(kConquered, 1));
  }
  finishVectors<T>(context, job, reduction, vectors, order);
}

template <class T>
void solveAll(const Context& context, const EighParams& p) {
  const EighJob<T> job{static_cast<const T*>(p.a),
                       static_cast<T*>(p.values),
                       static_cast<T*>(p.vectors),
                       p.fault,
                       p.batch,
                       orderOf(p.n),
                       p.upper};
  const EighRoute route = p.plan.route;
  requirePlan(route != EighRoute::Tiny || p.n <= kMostInThread<T>, "a thread cannot hold a matrix");
  requirePlan(route != EighRoute::Block || p.n <= kMostOnChip<T>, "a thread cannot hold a row");
  if (route == EighRoute::Blocked) requireStages(context, p.plan, job.n);
  const int64_t entries = kStepEntries * stepScale(context.facts, sizeof(T));
  const int64_t groupSize = route == EighRoute::Blocked ? p.plan.groupSize
                            : inSteps(context, p.watch) ? entries / (p.n * p.n) + 1
                                                        : INT32_MAX;
  forGroups(context, p.watch, p.batch, groupSize,
            [&](int64_t first, int64_t count, const Watch& watch) {
              const EighJob<T> group = job.part(first, count);
              if (route == EighRoute::Tiny) solveInThreads(context, group);
              if (route == EighRoute::Block) solveOnChip(context, group);
              if (route == EighRoute::Blocked) solveGroup(context, group, p.plan, watch);
            });
}

}  // namespace

void eigh(const Context& context, const EighParams& params) {
  withFloatType(params.dtype, [&]<class T>() { solveAll<T>(context, params); });
}

}  // namespace batchlin::cuda
