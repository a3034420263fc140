// Log-determinants and rank-k changes of factors in host memory, for any back end.
#pragma once

#include "native/core/backend.h"

namespace batchlin {

// The diagonals are packed, and n may be 0.
void logDetOnHost(Backend& backend, DiagonalParams params, int64_t chunkItems, const Watch& watch);

struct HostUpdate {
  UpdateParams params;
  size_t factorBytes = 0, xBytes = 0;
  bool fresh = false;      // `out` is a new result.
  int64_t chunkItems = 1;  // Steps of the first batch axis.
};

void updateOnHost(Backend& backend, const HostUpdate& job);

}  // namespace batchlin
