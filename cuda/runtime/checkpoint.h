// Lets a caller follow, and stop, work that is queued in steps.
#pragma once

#include "cuda/runtime/context.h"
#include "native/core/watch.h"

namespace batchlin::cuda {

// Watched work is cut into steps of about this many operations, which is a few milliseconds.
constexpr double kStepFlops = 1e12;

// Between two steps. The queue runs dry only if somebody is looking.
inline void checkpoint(const Context& context, const Watch& watch, double fraction) {
  if (watch.active()) check(cudaStreamSynchronize(context.stream), "running queued work");
  watch.reach(fraction);
}

}  // namespace batchlin::cuda
