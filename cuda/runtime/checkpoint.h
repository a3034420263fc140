// Queues long work in steps, so that a caller can follow and stop it, and no launch runs too long.
#pragma once

#include <algorithm>

#include "cuda/runtime/context.h"
#include "cuda/runtime/crossings.h"
#include "cuda/runtime/step_scale.h"
#include "native/core/watch.h"

namespace batchlin::cuda {

// Whether long work is to be cut into steps: for a caller who is looking, or for a card's time
// limit.
inline bool inSteps(const Context& context, const Watch& watch) {
  return watch.active() || context.facts.timeLimit;
}

// The operations of a step, on elements of this size.
inline double stepFlops(const Context& context, size_t elementBytes) {
  return kStepFlops * stepScale(context.facts, elementBytes);
}

// Between two steps. The queue runs dry only if somebody is looking.
inline void checkpoint(const Context& context, const Watch& watch, double fraction) {
  if (watch.active()) check(waitFor(context.stream), "running queued work");
  watch.reach(fraction);
}

// Calls run(first, count, its part of the watch) for consecutive groups of the items.
template <class Run>
void forGroups(const Context& context, const Watch& watch, int64_t items, int64_t groupSize,
               Run run) {
  const auto share = [&](int64_t done) { return static_cast<double>(done) / items; };
  for (int64_t first = 0; first < items; first += groupSize) {
    const int64_t end = std::min(first + groupSize, items);
    if (first > 0) checkpoint(context, watch, share(first));
    run(first, end - first, watch.part(share(first), share(end)));
  }
}

}  // namespace batchlin::cuda
