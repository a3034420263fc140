// The tensor methods that are neither a map nor a reduction.
#pragma once

#include "native/core/gather.h"
#include "native/core/join.h"
#include "native/core/lines.h"
#include "native/cpu/context.h"

namespace batchlin::cpu {

void gather(Context& context, const GatherParams& params);
void join(Context& context, const JoinParams& params);
void softmax(Context& context, const LineParams& params);
void cumsum(Context& context, const LineParams& params);

// Calls body(begin, end) for stretches of `perItem` that cover `count`, on the threads it deserves.
template <class Body>
void forStretches(Context& context, const Watch& watch, int64_t count, int64_t perItem,
                  double cyclesEach, Body body) {
  const int64_t items = ceilDiv(count, perItem);
  const int threads = context.pool.widthFor(items, cyclesEach * count);
  context.pool.forEach(items, threads, [&](int64_t item, int) {
    watch.reach(1.0 * item / items);
    body(item * perItem, std::min((item + 1) * perItem, count));
  });
}

}  // namespace batchlin::cpu
