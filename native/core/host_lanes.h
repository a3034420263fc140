// The lanes of a stream that has one result, and inputs of which some are the same for all items.
#pragma once

#include <list>
#include <utility>
#include <vector>

#include "native/core/buffer.h"

namespace batchlin {

// Takes pointers to host memory by reference, and points them at the back end's before each chunk.
class HostLanes {
 public:
  // `fresh` says that `out` is a new result.
  HostLanes(Backend& backend, int64_t items, void*& out, size_t bytes, bool fresh);

  // An input is either `shared` by all items, and then uploaded once, or made of one equal,
  // consecutive part for each. It may be the result itself. `region` is of one such part.
  void addInput(const void*& data, size_t bytes, bool shared, Region region = Region::Whole,
                int64_t order = 1);
  void addOutput(void*& data, size_t bytes, bool fresh = false);

  void stream(int64_t chunkItems, const Watch& watch,
              const std::function<void(int64_t count, const Watch& watch)>& run);

 private:
  Backend& backend_;
  const int64_t items_;
  std::vector<Lane> lanes_;
  std::vector<std::pair<const void**, size_t>> laneOfInput_;
  std::vector<std::pair<void**, size_t>> laneOfOutput_;
  std::list<Buffer> shared_;
};

}  // namespace batchlin
