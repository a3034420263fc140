// What a kernel of float64 tiles, or of float32 tiles in ordinary arithmetic, is given.
#pragma once

#include "cuda/cholesky/tile_order.h"
#include "cuda/cholesky/wide_ends.h"
#include "cuda/triangular/tickets.h"

namespace batchlin::cuda {

// Makes `columns` tile columns, from `first` on. Unless that is 0, they wait in the factor's place,
// and the products of the columns before them have been subtracted.
template <class T>
struct WideJob {
  BatchOf<T> batch;
  int tiles, first, columns;
  int orderWidth;       // Of TileOrder.
  bool blockPerMatrix;  // A ticket is a whole matrix, not a tile.
  Tickets tickets;
  int* progress;  // [matrix][tile row]
  WideVerdicts verdicts;
  std::byte* leaves;  // [matrix][tile], for stream_kernel.cu: what its solves need of the diagonal.

  __host__ __device__ TileOrder order() const {
    return {tiles - first, columns, orderWidth, !blockPerMatrix};
  }
  int64_t tasks() const { return batch.count * (blockPerMatrix ? 1 : order().size()); }

  __device__ TileIndex placed(TileIndex ofOrder) const {
    return {first + ofOrder.row, first + ofOrder.column};
  }
  __device__ bool readsFactor(int64_t matrix) const { return first > 0 || verdicts.scaled[matrix]; }
};

// wide_tiles.cu. float32 has no code for tensor cores there.
constexpr int kSmallTile = 64;
void launchSmallTiles(const Context& context, const WideJob<float>& job, bool tensorCores);
void launchSmallTiles(const Context& context, const WideJob<double>& job, bool tensorCores);

// stream_kernel.cu: tiles of 128, on Hopper.
constexpr int kLeafBytesOfTile = 20480;
void launchStream(const Context& context, const WideJob<double>& job);

}  // namespace batchlin::cuda
