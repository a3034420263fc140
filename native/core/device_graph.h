// Work that a device has recorded, and can be given again in one submission.
#pragma once

#include <cstdint>
#include <span>

namespace batchlin {

struct FlagMove {
  int32_t* from;
  int32_t* to;
};

// It owns the workspace of its work. It may be destroyed while a launch is still running.
class DeviceGraph {
 public:
  virtual ~DeviceGraph() = default;

  virtual void launch() = 0;
  // Queues, for each move, a copy of the word and then the clearing of the original.
  virtual void moveFlags(std::span<const FlagMove> moves) = 0;
};

}  // namespace batchlin
