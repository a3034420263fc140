// Runs an operation on operands that lie anywhere: in buffers, in host memory, or some in each.
#pragma once

#include <span>

#include "native/ops/operation.h"

namespace batchlin {

constexpr size_t kMostPorts = 8;  // Of each direction.

// The items that one task works on, and how their host data crosses to a GPU.
struct Share {
  int64_t first = 0, count = 1;
  // With 0 all of it crosses at once. Otherwise it is streamed in chunks of about this many items.
  int64_t chunkItems = 0;
  // A stream cuts only at multiples of this many items, and leaves no shorter rest.
  int64_t grain = 1;
  unsigned fresh = 0;  // A bit for each output that is a new array, whose pages may not exist yet.
};

// An operation's inputs or its outputs, each with its memory. Extents have been checked.
struct Bound {
  std::span<const Port> ports;
  std::span<const Operand> operands;
};

// Returns, or throws, once no host memory is in use.
void perform(Stage& stage, Operation& operation, const Share& share, Bound inputs, Bound outputs);

}  // namespace batchlin
