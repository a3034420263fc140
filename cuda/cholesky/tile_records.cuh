// A diagonal tile as the tiles below it read it: a record for each 16 columns.
//
// A record is the leaf's inverse, its factor, and then the blocks below the leaf. Its place is that
// of its columns in the tile, and a short tile has the last places.
#pragma once

#include "cuda/cholesky/square.cuh"
#include "cuda/cholesky/tile_job.h"

namespace batchlin::cuda {

// The right side of a product, lane by lane.
struct RecordBlock {
  Part hi[kWarpSize], lo[kWarpSize];

  template <int Parts>
  __device__ SplitBlock load() const {
    return {hi[laneId()], Parts == kSplit ? lo[laneId()] : Part{}};
  }
  template <int Parts>
  __device__ void store(const SplitBlock& block) {
    hi[laneId()] = block.hi;
    if (Parts == kSplit) lo[laneId()] = block.lo;
  }
};

constexpr int kLeafBlocks = 2;

__host__ __device__ constexpr int recordBlocks(int place) {
  return kLeafBlocks + kStrips - 1 - place;
}
// In blocks.
__host__ __device__ constexpr int recordsBefore(int place) {
  return place * recordBlocks(0) - triangular(place - 1);
}

static_assert(kRecordsBytes == recordsBefore(kStrips) * sizeof(RecordBlock));

// The leaf of a record. Its factor is zero if it needs no refinement.
struct RecordedLeaf {
  const RecordBlock* record;

  __device__ SplitBlock inverse() const { return record[0].load<kSplit>(); }
  __device__ bool needsRefinement() const { return __any_sync(kAllLanes, record[1].hi[0].x != 0); }
  __device__ SplitBlock splitFactor() const { return record[1].load<kSplit>(); }
};

}  // namespace batchlin::cuda
