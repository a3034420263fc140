// Lets a caller follow, and stop, work that is queued in steps.
#pragma once

#include <algorithm>

#include "cuda/runtime/context.h"
#include "cuda/runtime/crossings.h"
#include "native/core/watch.h"

namespace batchlin::cuda {

// Watched work is cut into steps of about this many operations, which is a few milliseconds.
constexpr double kStepFlops = 1e12;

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
