// Turns packed tiles into the row-major operands of cuBLASLt, a thread block to each tile.
//
// Columns keep their packed order, to which a product is blind.
#include "cuda/cholesky/panel_export.h"
#include "cuda/common/launch.cuh"
#include "cuda/common/ptx.cuh"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = kStrips * kWarpSize;

// One row of one part of a block.
struct Halves {
  uint4 front, back;
};

__device__ __forceinline__ Halves loadHalves(const std::byte* row) {
  return {*reinterpret_cast<const uint4*>(row),
          *reinterpret_cast<const uint4*>(row + kPartBytes / 4)};
}

__global__ void __launch_bounds__(kThreads) copySplit(TileJob job, std::byte* to, int64_t pitch) {
  awaitEarlierKernels();
  const int tileRow = job.columns + blockIdx.x / job.columns;
  const int tileColumn = blockIdx.x % job.columns;
  const int strip = threadIdx.x / kWarpSize;
  const int line = laneId() % 8;
  const std::byte* const tile =
      job.operands + job.packedOffset(tileRow, kSplit) + tileColumn * packedTileBytes(kSplit);
#pragma unroll
  for (int piece = 0; piece < 4; ++piece) {
    const int r = piece / 2;
    const int slice = piece % 2 * 4 + laneId() / 8;
    const std::byte* const from =
        tile + slice * sliceBytes(kSplit) + strip * kPartBytes + r * kPartBytes / 2 + line * 16;
    const Halves hi = loadHalves(from);
    const Halves lo = loadHalves(from + kStrips * kPartBytes);

    const int row = tileRow * kTile + strip * kBlock + line / 2 * 4 + 2 * r + line % 2;
    const int column = tileColumn * kTile + slice * kBlock;
    const int first = column / kChunk * kChunk;
    const int blocks = min(kChunk, job.columns * kTile - first) / kBlock;
    Halves* const chunk = reinterpret_cast<Halves*>(to + row * pitch) + 4 * first / kBlock;
    Halves* const at = chunk + (column - first) / kBlock;
    at[0] = at[2 * blocks] = at[3 * blocks] = hi;
    at[blocks] = lo;
  }
}

}  // namespace

void exportSplit(const Context& context, const TileJob& job, std::byte* to, int64_t pitch) {
  launch<copySplit>(context, {int64_t{job.rows() - job.columns} * job.columns, kThreads}, job, to,
                    pitch);
}

}  // namespace batchlin::cuda
