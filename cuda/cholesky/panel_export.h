// Hands a finished block column to cuBLASLt.
#pragma once

#include "cuda/cholesky/tile_job.h"

namespace batchlin::cuda {

// Tensor cores lose almost one epsilon for every 16 columns of a sum, so a GEMM that must keep FP32
// accuracy spans at most this many.
constexpr int kChunk = 2 * kTile;

// Writes the tiles below the job's columns row by row, each chunk as FP16 [hi | lo | hi | hi].
// Row 0 is the job's first, and `pitch` counts bytes.
void exportSplit(const Context& context, const TileJob& job, std::byte* to, int64_t pitch);

}  // namespace batchlin::cuda
