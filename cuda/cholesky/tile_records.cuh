// A diagonal tile as the tiles below it read it: a record for each 16 columns.
//
// A record is a run of StoredParts: the leaf's inverse, its factor, the high parts of the blocks
// below the leaf, and their low parts. Its place is that of its columns in the tile, and a short
// tile has the last places.
#pragma once

#include <type_traits>

#include "cuda/cholesky/square.cuh"
#include "cuda/cholesky/tile_job.h"
#include "cuda/product/packed_product.cuh"

namespace batchlin::cuda {

constexpr int kLeafParts = 2 * kSplit;

__host__ __device__ constexpr int blocksBelow(int place) { return kStrips - 1 - place; }
__host__ __device__ constexpr int recordParts(int place) {
  return kLeafParts + kSplit * blocksBelow(place);
}
__host__ __device__ constexpr int partsBefore(int place) {
  return place * (recordParts(0) + 1 - place);
}

static_assert(kRecordsBytes == partsBefore(kStrips) * kPartBytes);

// In shared memory.
struct Record {
  const StoredPart* parts;
  int below;

  __device__ SplitBlock inverse() const { return blockAt(0, 1); }
  __device__ SplitBlock splitFactor() const { return blockAt(2, 3); }
  // The factor is zero otherwise.
  __device__ bool needsRefinement() const {
    return __any_sync(kAllLanes, parts[2].words[0][0] != 0);
  }

  // c[i] = c[i + 1] - x * transpose(block i), for the blocks below the leaf. The rest of c is left
  // with anything. `meanwhile` is as in an engine's subtract.
  template <class Engine, int Parts, class Work>
  __device__ void subtractAndShift(Strip& c, const SplitBlock& x, Work meanwhile) const {
    if constexpr (std::is_same_v<Engine, HopperEngine>) {
      Fragment near[kAtOnce], far[kAtOnce];
      wgmma::claim(near);
      wgmma::claim(far);
      if (below > kAtOnce) {
        wgmma::begin();
        multiply<Parts>(near, x, 0);
        multiply<Parts>(far, x, kAtOnce);
        wgmma::commit();
      } else {
        wgmma::begin();
        multiply<Parts>(near, x, 0);
        wgmma::commit();
      }
      meanwhile();
      wgmma::await(near);
      wgmma::tie(far);
#pragma unroll
      for (int i = 0; i + 1 < kStrips; ++i) {
        if (i == kAtOnce && below <= kAtOnce) break;
        c[i] = c[i + 1];
        c[i] -= i < kAtOnce ? near[i] : far[i - kAtOnce];
      }
    } else {
      meanwhile();
#pragma unroll
      for (int i = 0; i + 1 < kStrips; ++i) {
        // Tested only now and then, so that products overlap. The surplus repeats the last block.
        if ((i == 0 || i == 1 || i == 4) && i >= below) break;
        const int at = kLeafParts + min(i, below - 1);
        c[i] = c[i + 1];
        subtractProduct<Parts>(c[i], x, blockAt<Parts>(at, at + below));
      }
    }
  }

 private:
  static constexpr int kAtOnce = kStrips / 2;

  template <int Parts = kSplit>
  __device__ SplitBlock blockAt(int hi, int lo) const {
    return {parts[hi].load<Side::Right>(),
            Parts == kSplit ? parts[lo].load<Side::Right>() : Part{}};
  }

  // It reads up to kAtOnce parts past the record.
  template <int Parts>
  __device__ void multiply(Fragment (&sum)[kAtOnce], const SplitBlock& x, int first) const {
    const uint64_t hi =
        wgmma::describe(reinterpret_cast<const std::byte*>(parts + kLeafParts + first));
    if (Parts == kSplit) {
      wgmma::multiply(sum, x.hi, hi + below * (kPartBytes / 16), false);
      wgmma::multiply(sum, x.lo, hi, true);
    }
    wgmma::multiply(sum, x.hi, hi, Parts == kSplit);
  }
};

}  // namespace batchlin::cuda
