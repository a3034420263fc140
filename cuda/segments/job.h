// How the rows are shared out, with no pass over the offsets beforehand.
//
// A group is cut into pieces of plan.pieceRows, from its own start. Its first piece is summed into
// the result. For the later ones, all rows are cut into windows of that same length: at most one
// later piece starts in each, and its sum goes to the window's slot. So the pieces can be numbered,
// windows first and then groups, and none is long. join.cu adds the slots to the result.
#pragma once

#include <algorithm>

#include "cuda/runtime/context.h"
#include "native/core/segments.h"

namespace batchlin::cuda {

// What a window's slot holds: later piece `index` of the `count` that a group has. 0 if it has
// none.
struct WindowNote {
  int group, index, count;
};

struct SegmentJob {
  SegmentParams p;
  int windows;
  void* slots;      // [windows][width][otherWidth]
  void* sideSlots;  // [windows][width], if there are sides.
  WindowNote* notes;

  __host__ __device__ int64_t pieces() const { return windows + p.groups; }
  __host__ __device__ int64_t size() const { return p.width * p.otherWidth; }
};

// Threads take their tasks a grid apart, which evens out runs of long groups. The grid has several
// blocks for each that a card holds at once, so that the last to end leave little idle.
inline int64_t blocksFor(const Context& context, int64_t threads, int blockThreads) {
  constexpr int64_t kThreadsPerMultiprocessor = 8192;
  const int64_t most = context.facts.multiprocessors * kThreadsPerMultiprocessor;
  return (std::min(threads, most) + blockThreads - 1) / blockThreads;
}

void sumRows(const Context& context, const SegmentJob& job);
template <class T>
void sumProducts(const Context& context, const SegmentJob& job);

}  // namespace batchlin::cuda
