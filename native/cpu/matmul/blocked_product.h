// Shares products among threads, a patch of the output at a time.
#pragma once

#include <functional>

#include "native/cpu/context.h"

namespace batchlin::cpu {

// Computes `member(0)` to `member(batch - 1)`, which differ only in their addresses.
//
// An element's bits do not depend on how the output is cut into patches, so the cut is free to
// follow the thread count. With quantised weights they do not depend on n either.
void multiplyBlocked(Context& context, int64_t batch, const std::function<Product(int64_t)>& member,
                     const Watch& watch);

}  // namespace batchlin::cpu
