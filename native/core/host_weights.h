// Quantised weights in GGUF's layout in host memory, which reach a back end a run of rows at a
// time.
#pragma once

#include "native/core/backend.h"

namespace batchlin {

// Backend::packWeights for `blocks` in host memory, which is no longer needed once this returns.
void packFromHost(Backend& backend, const WeightsShape& shape, void* packed, const void* blocks,
                  int64_t firstRow, int64_t rows);

// Backend::linear for `params.weights` that are GGUF blocks in host memory. Each run of `runRows`
// rows is packed and multiplied into its columns of the result, on the plan of the whole shape.
void linearFromHost(Backend& backend, const LinearParams& params, int64_t runRows,
                    const Watch& watch);

}  // namespace batchlin
