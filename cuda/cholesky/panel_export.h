// Hands a finished block column to cuBLASLt.
#pragma once

#include "cuda/cholesky/tile_job.h"

namespace batchlin::cuda {

// Receives the tiles below a job's columns, row by row. Rows count from the first of those.
struct PanelRows {
  std::byte* first;
  int64_t pitch;  // Bytes.
};

// Tensor cores lose almost one epsilon for every 16 columns of a sum, so a GEMM that must keep FP32
// accuracy spans at most this many.
constexpr int kChunk = 2 * kTile;

// FP16, each chunk as [hi | lo | hi | hi].
void exportSplit(const Context& context, const TileJob& job, PanelRows to);

void exportFloat16(const Context& context, const TileJob& job, PanelRows to);

// Brings the scaled factor, which reaches 2^14, within E4M3's 448.
constexpr float kFloat8Scale = 0x1p-6f;

// Fixed point, because integers add up to the same bits in any order. All of it starts at zero.
struct RoundingRisk {
  // For each of the job's columns, its 1-norm.
  unsigned long long* columns;
  // For each exported row, the square of how far rounding is likely to move its column of the
  // residual, in the 1-norm.
  unsigned long long* rows;
};

void exportFloat8(const Context& context, const TileJob& job, PanelRows to, RoundingRisk risk);

}  // namespace batchlin::cuda
