// Quantised weights in GGUF's layout in host memory, which reach a back end a run of rows at a
// time.
#pragma once

#include "native/core/backend.h"

namespace batchlin {

constexpr int64_t kRunAlignment = 16;  // Rows: see Backend::packWeights.

// A matrix, or several that each lie as one alone would.
struct PackedStack {
  WeightsShape shape;
  int64_t experts = 1;
  size_t stride = 0;                       // Bytes from one packed expert to the next.
  int64_t runRows = 0;                     // The rows that cross to the device at once.
  size_t packedBytes = 0, blockBytes = 0;  // Of all: in the back end's layout, and in GGUF's.
};

// Backend::packWeights for `blocks` in host memory, which is no longer needed once this returns.
void packFromHost(Backend& backend, const PackedStack& stack, void* packed, const void* blocks);

// Backend::linear for `params.weights` that are GGUF blocks in host memory. Each run of `runRows`
// rows is multiplied into its columns of the result, on the plan of the whole shape. A GPU packs it
// first; the CPU reads it where it lies.
void linearFromHost(Backend& backend, const LinearParams& params, int64_t runRows,
                    const Watch& watch);

}  // namespace batchlin
