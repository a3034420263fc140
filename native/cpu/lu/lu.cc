// Sends LU to its route, and shares the interleaved route and the light steps among threads.
#include "native/cpu/lu/lu.h"

#include <atomic>
#include <string>

#include "native/core/error.h"
#include "native/core/lu_step.h"
#include "native/cpu/lu/kernels.h"
#include "native/cpu/runtime/float_mode.h"
#include "native/cpu/runtime/tally.h"

namespace batchlin::cpu {
namespace {

constexpr double kCyclesPerRun = 1e5;

// Calls body(first, count, slot) for runs of whole groups of lanes.
struct Runs {
  int64_t items, perRun, count;
  int width;

  Runs(const Pool& pool, int64_t items, double cyclesEach, int64_t grain)
      : items(items),
        perRun(ceilDiv(kCyclesPerRun / cyclesEach + 1, grain) * grain),
        count(ceilDiv(items, perRun)),
        width(pool.widthFor(count, items * cyclesEach)) {}

  template <class Body>
  void run(Pool& pool, const Watch& watch, Body body) const {
    Tally tally(watch, count);
    pool.forEach(count, width, [&](int64_t index, int slot) {
      const FloatMode mode(Subnormals::Keep);
      body(index * perRun, std::min(perRun, items - index * perRun), slot);
      tally.add(1);
    });
  }
};

template <class T>
void luInterleaved(Context& context, const LuParams& p) {
  if (p.n > kLargestInterleavedLu) {
    throw Error(ErrorCode::Option, "route 'interleaved': expected n of at most " +
                                       std::to_string(kLargestInterleavedLu) + ", got " +
                                       std::to_string(p.n));
  }
  const int lanes = context.kernels.of<T>().lanes;
  const double cyclesEach = 10 + p.n * p.n * (10.0 + p.n + p.k) / lanes + 2 * p.n * p.k;
  const Runs runs(context.pool, p.batch, cyclesEach, kMostLanes);
  const int64_t perThread = (2 * p.n * p.n + p.n + 2 * kMostLanes) * lanes;
  const Workspace<T> scratch(context.memory, runs.width * perThread);
  const auto kernel = luKernelsFor<T>(context.kernels).factorInterleaved;
  runs.run(context.pool, p.watch, [&](int64_t first, int64_t count, int slot) {
    kernel(p, first, count, scratch.data() + slot * perThread);
  });
}

struct OneThread {
  static constexpr int lane = 0, size = 1, kRun = 16;

  template <class V, class Op>
  V all(V value, Op) const {
    return value;
  }
  void sync() const {}
  void raise(int32_t* flag) const { __atomic_store_n(flag, 1, __ATOMIC_RELAXED); }
};

}  // namespace

void lu(Context& context, const LuParams& params) {
  if (params.plan.route == LuRoute::Interleaved) {
    if (params.dtype == Dtype::Float64) return luInterleaved<double>(context, params);
    return luInterleaved<float>(context, params);
  }
  if (params.plan.route != LuRoute::Panel || params.goal != LuGoal::Factor) {
    throw Error(ErrorCode::Option,
                "route: expected 'interleaved' or, unless fused, 'panel' on the CPU");
  }
  luByPanels(context, params);
}

void luStep(Context& context, const LuStep& any) {
  const auto run = [&](const auto& step) {
    const Runs runs(context.pool, step.items(), 20 + 2 * step.work(), 1);
    runs.run(context.pool, {}, [&](int64_t first, int64_t count, int) {
      for (int64_t item = first; item < first + count; ++item) {
        if (any.dtype == Dtype::Float64) {
          step.template run<double>(item, OneThread{});
        } else {
          step.template run<float>(item, OneThread{});
        }
      }
    });
  };
  std::visit(run, any.step);
}

}  // namespace batchlin::cpu
