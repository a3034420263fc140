// The dense product of operands in host memory, for any back end.
#pragma once

#include <array>

#include "native/core/backend.h"

namespace batchlin {

// What a product reads, in the order in which the binding takes it.
constexpr std::array kMatmulInputs = {&MatmulParams::a, &MatmulParams::gate, &MatmulParams::b,
                                      &MatmulParams::residual};

// The first batch axis counts the items of the stream. An input is either the same for all of
// them, or made of one equal, consecutive part for each.
struct HostMatmul {
  MatmulParams params;  // Its pointers address host memory. Every chunk runs on its plan.
  std::array<size_t, kMatmulInputs.size()> inputBytes = {};
  int64_t chunkItems = 1;
  bool fresh = false;  // `out` is a new result.

  int64_t items() const { return params.batchRank > 0 ? params.batchSizes[0] : 1; }
};

void matmulOnHost(Backend& backend, const HostMatmul& job);

}  // namespace batchlin
