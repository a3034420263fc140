// An operation on a batch in host memory, which a back end runs chunk by chunk.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "native/core/watch.h"

namespace batchlin {

// The elements of an item that matter. Of a triangle, the rest of the input may reach the operation
// as anything, and the rest of the output may reach the host as zeros.
enum class Region { Whole, Lower, Upper };

// One operand, with an item for each member of the batch.
struct Lane {
  const void* from = nullptr;  // Null if the operation only writes it.
  void* to = nullptr;          // Null if it only reads it. Either `from` itself, or disjoint.
  size_t itemBytes = 0;
  Region region = Region::Whole;
  int64_t order = 1;   // Of a triangle's matrix.
  bool fresh = false;  // `to` is a new result, whose pages may not exist yet.
};

// A lane's share of a chunk, in the back end's own memory. The two may be the same.
struct LaneChunk {
  const void* from;
  void* to;
};

struct StreamParams {
  int64_t items = 0;       // At least 1.
  int64_t chunkItems = 1;  // From lib/plan. A back end that is short of memory takes fewer.
  std::vector<Lane> lanes;
  // Queues the operation for `count` items. Its results must not depend on how items are grouped.
  // It may upload and download.
  std::function<void(std::span<const LaneChunk> lanes, int64_t count, const Watch& watch)> run;
  Watch watch;
};

}  // namespace batchlin
