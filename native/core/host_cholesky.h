// Cholesky of a batch in host memory, for any back end.
#pragma once

#include "native/core/jitter.h"

namespace batchlin {

// Unlike those of Backend::cholesky, the pointers of `params` address host memory. Every chunk runs
// on `params.plan`. `fresh` says that the factor is a new result. `amounts` is null if `jitter` is
// off.
void choleskyOnHost(Backend& backend, const CholeskyParams& params, const Jitter& jitter,
                    double* amounts, int64_t chunkItems, bool fresh);

}  // namespace batchlin
