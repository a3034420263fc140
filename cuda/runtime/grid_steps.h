// Launches a long kernel in steps (checkpoint.h), each with a run of its blocks. That changes no
// bit, as long as no block waits for another.
#pragma once

#include <algorithm>
#include <cmath>

#include "cuda/runtime/checkpoint.h"

namespace batchlin::cuda {

// What a kernel has to do.
struct GridWork {
  int64_t blocks;
  double flops;
  size_t elementBytes;
};

// Calls launch(first block, count). A step leaves no multiprocessor without a block.
template <class Launch>
void forGridSteps(const Context& context, const Watch& watch, const GridWork& work, Launch launch) {
  const double steps = std::ceil(work.flops / stepFlops(context, work.elementBytes));
  const int64_t width = context.facts.multiprocessors;
  const int64_t each = inSteps(context, watch) && steps > 1
                           ? width * static_cast<int64_t>(std::ceil(work.blocks / steps / width))
                           : work.blocks;
  forGroups(context, watch, work.blocks, each,
            [&](int64_t first, int64_t count, const Watch&) { launch(first, count); });
}

}  // namespace batchlin::cuda
