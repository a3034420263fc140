// One launch of the tile kernel, and the launchers that go with it.
#pragma once

#include <cstddef>

#include "cuda/cholesky/batch.h"
#include "cuda/cholesky/tile_order.h"
#include "cuda/runtime/context.h"

namespace batchlin::cuda {

// A diagonal tile's records (tile_records.cuh), as the tiles below it read them.
constexpr int kRecordsBytes = 44 * 1024;

// A tile column's mail (tile_mail.cuh), all of whose words start blank.
constexpr int kMailBytes = 45 * 1024;
constexpr uint32_t kBlankMail = 0xffffffff;

// What blocks tell each other. All of it starts at zero.
struct TileFlags {
  int* ticket;    // The next task. There is one for each launch, up to tiles().
  int* progress;  // [matrix][tile row]: how many slices of that row are packed.
  int* leaves;    // [matrix][tile column]: a bit for each finished record of the diagonal tile.
  int* failure;   // [matrix]: n less the first row that failed.
  int* failed;    // How many matrices have failed, then their indices in any order.
};

// Factors `columns` tile columns from tile (origin, origin) down.
//
// Where a matrix's strips do not fill its tiles, it is the first tile that is short. That one adds
// only a little to each later product, whereas a short last tile would repeat them all.
struct TileJob {
  Batch batch;
  const int* chosen;  // The matrices to factor, listed as in TileFlags::failed; null for all.
  int parts;          // Of the products' operands.
  float pivotFloor;
  int origin;
  int columns;
  int orderWidth;           // Of TileOrder.
  bool blockPerMatrix;      // A block takes a whole matrix, not a tile, at a time.
  int firstTask, tasksEnd;  // This launch's tickets, unless blockPerMatrix.
  const float* scales;      // [matrix][tiles() * kTile]
  std::byte* carries;       // [matrix][tiles() * kStrips][kCarryBytes], for Layout::Shifted.
  // The operands that tiles pass on: one set per matrix, or with blockPerMatrix one per block.
  std::byte* operands;
  std::byte* mail;  // [matrix][tiles() - 1][kMailBytes], or null to pass on everything by flags.
  TileFlags flags;
  // What cuBLASLt has summed of the columns before the origin, or null: [rows()][columns] tiles,
  // row-major by element.
  const float* update;

  __host__ __device__ int tiles() const { return ceilDiv(batch.n, kTile); }
  // Strips that a tile, counted from the origin, lacks.
  __host__ __device__ int missingStrips(int tile) const {
    return origin + tile == 0 ? -ceilDiv(batch.n, kBlock) & (kStrips - 1) : 0;
  }
  // The first row of a tile, counted from the origin.
  __host__ __device__ int start(int tile) const {
    return origin + tile == 0 ? 0 : (origin + tile) * kTile - missingStrips(-origin) * kBlock;
  }
  __host__ __device__ int rows() const { return tiles() - origin; }
  __host__ __device__ TileOrder order() const {
    return {rows(), columns, orderWidth, !blockPerMatrix};
  }

  // A set of operands is the packed tiles, row by row, then the records of each diagonal tile that
  // has tiles below it. Tile indices count from the origin. A short tile's slices come last in
  // its place.
  __host__ __device__ int64_t packedOffset(int row) const {
    return tilesBelowDiagonal(row, columns) * packedTileBytes(parts);
  }
  __host__ __device__ int64_t recordsOffset(int column) const {
    return packedOffset(rows()) + int64_t{column} * kRecordsBytes;
  }
  __host__ __device__ int64_t operandBytes() const {
    return recordsOffset(columns < rows() ? columns : columns - 1);
  }

  int64_t blocks(const DeviceFacts& facts) const {
    const int64_t tasks = batch.count * (blockPerMatrix ? 1 : order().size());
    return tasks < facts.multiprocessors ? tasks : facts.multiprocessors;
  }
};

// What a batch's jobs need before they start.
struct TileSetup {
  float* scales;
  int* flags;
  int64_t flagCount;
  std::byte* mail;
  int64_t mailBytes;
};

// Works out the scales, zeroes the flags and blanks the mail.
void prepareTiles(const Context& context, const Batch& batch, const TileSetup& setup);

void runTiles(const Context& context, const TileJob& job, bool hopper);

// Writes info, and fills each failed matrix with NaN.
template <class T>
void finishTiles(const Context& context, const BatchOf<T>& batch, const int* failure);

}  // namespace batchlin::cuda
