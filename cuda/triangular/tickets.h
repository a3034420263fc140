// How the blocks of a tile kernel share out its tasks and tell each other how far they are.
//
// Tasks are drawn from one counter, in an order in which each needs only earlier ones. Whatever a
// block waits for is therefore held by a running block, however few of them are resident.
#pragma once

#include <algorithm>

#include "cuda/runtime/checkpoint.h"
#include "cuda/runtime/memory_pool.h"

namespace batchlin::cuda {

// One launch's tasks.
struct Tickets {
  unsigned long long* drawn;
  int64_t first, end;
};

constexpr int64_t kMostTaskSteps = 256;

// The launches that share some tasks: one, or for work in steps several.
inline int stepsFor(const Context& context, int64_t tasks, double flops, size_t elementBytes,
                    const Watch& watch) {
  // These kernels have a quarter of the rate of those that kStepFlops was made for.
  constexpr double kRate = 0.25;
  const double each = kRate * stepFlops(context, elementBytes);
  const double wanted = inSteps(context, watch) ? flops / each : 1;
  return static_cast<int>(std::clamp<double>(wanted, 1, std::min(tasks, kMostTaskSteps)));
}

// The zeroed counters and flags of one pass over the tasks.
class TaskBoard {
 public:
  TaskBoard(const Context& context, int64_t flags)
      : context_(context), memory_(context.pool, bytes(flags)) {
    check(cudaMemsetAsync(memory_.data(), 0, bytes(flags), context.stream), "clearing flags");
  }

  int* flags() const { return reinterpret_cast<int*>(memory_.data() + bytes(0)); }

  // Calls launch(tickets) once, or for work in steps several times.
  template <class Launch>
  void run(int64_t tasks, double flops, size_t elementBytes, const Watch& watch,
           Launch launch) const {
    const int steps = stepsFor(context_, tasks, flops, elementBytes, watch);
    auto* const counters = reinterpret_cast<unsigned long long*>(memory_.data());
    for (int step = 0; step < steps; ++step) {
      if (step > 0) checkpoint(context_, watch, static_cast<double>(step) / steps);
      launch(Tickets{counters + step, tasks * step / steps, tasks * (step + 1) / steps});
    }
  }

 private:
  static size_t bytes(int64_t flags) {
    return kMostTaskSteps * sizeof(int64_t) + flags * sizeof(int);
  }

  const Context& context_;
  Workspace memory_;
};

}  // namespace batchlin::cuda
