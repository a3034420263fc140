// Quantised weights in GGUF's layout in host memory, which reach a back end a run of rows at a
// time.
#pragma once

#include "native/core/backend.h"

namespace batchlin {

constexpr int64_t kRunAlignment = 16;  // Rows: see Backend::packWeights.

// Backend::packWeights for `blocks` in host memory, which is no longer needed once this returns.
void packFromHost(Backend& backend, const WeightsShape& shape, void* packed, const void* blocks,
                  int64_t firstRow, int64_t rows);

// The same for a whole stack of `experts` matrices, which come to lie `stride` bytes apart.
void packStackFromHost(Backend& backend, const WeightsShape& shape, int64_t experts, size_t stride,
                       void* packed, const void* blocks, int64_t runRows);

// Backend::linear for `params.weights` that are GGUF blocks in host memory. Each run of `runRows`
// rows is multiplied into its columns of the result, on the plan of the whole shape. A GPU packs it
// first; the CPU reads it where it lies.
void linearFromHost(Backend& backend, const LinearParams& params, int64_t runRows,
                    const Watch& watch);

}  // namespace batchlin
