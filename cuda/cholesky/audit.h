// Checks a factor that FP8 products made.
#pragma once

#include "cuda/cholesky/tile_job.h"

namespace batchlin::cuda {

// Waits for the job's one matrix, and says whether it was factored within the 'float8' bound.
// `risks` has an entry for each row of the matrix: see RoundingRisk.
bool passesAudit(const Context& context, const TileJob& job, const unsigned long long* risks);

}  // namespace batchlin::cuda
