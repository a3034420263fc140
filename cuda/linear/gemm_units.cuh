// How the Hopper kernel of linear cuts its product into units, and joins those that share k.
//
// A unit is 128 rows, a tile of tokens and a share of k. Each warp has a strip of it, as a Fragment
// for each 16 tokens, whose v[4h + 2r + e] is row g + 8r and token 8h + 2t + e.
#pragma once

#include <algorithm>

#include "cuda/common/divisor.h"
#include "cuda/common/fragment.cuh"
#include "cuda/linear/gemm_job.h"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {

constexpr int kGroupWarps = 4;

struct Unit {
  int tokenTile, rowTile, split;
  int first, slabs;
  int idleGroup;  // Of half a unit, the warpgroup that has no rows. Otherwise -1.
};

// Units that run together share weights and x in L2: they go down the rows in bands of token tiles.
class Units {
 public:
  Units(const LinearParams& p, const GemmJob& job, int wave) : slabs_(slabsOf(p.shape)) {
    // Routed tiles can share only x.
    const int64_t band = job.routing.experts ? 1 : std::min<int64_t>(kBand, job.tokenTiles);
    const int64_t rowTiles = job.pitch / kTile, wholeBands = (job.tokenTiles - 1) / band;
    count_ = rowTiles * job.tokenTiles * job.splits;
    requirePlan(count_ <= INT32_MAX / 2 && int64_t{slabs_} * job.splits <= INT32_MAX,
                "it has too many tiles");
    // A last wave that would leave most multiprocessors idle is cut finer, which changes no bits.
    const int rest = count_ % wave;
    const bool halves =
        job.tokens == kTile && job.splits == 1 && !job.routing.experts && 2 * rest <= wave;
    whole_ = static_cast<int>(halves ? count_ - rest : count_);
    if (halves) count_ += rest;
    splits_ = Divisor(job.splits);
    bandTiles_ = Divisor(band * rowTiles);
    width_ = Divisor(band);
    lastWidth_ = Divisor(job.tokenTiles - wholeBands * band);
    lastBand_ = static_cast<int>(wholeBands);
  }

  __host__ __device__ int count() const { return static_cast<int>(count_); }

  __device__ Unit operator[](int index) const {
    const int past = index - whole_;
    const auto [tile, split] = splits_.divide(past < 0 ? index : whole_ + past / 2);
    const auto [band, within] = bandTiles_.divide(tile);
    const auto [rowTile, across] = (band == lastBand_ ? lastWidth_ : width_).divide(within);
    const int first = splits_.quotient(slabs_ * split);
    const int end = splits_.quotient(slabs_ * (split + 1));
    return {band * width_.value() + across, rowTile, split, first, end - first,
            past < 0 ? -1 : past % 2};
  }

 private:
  static constexpr int kBand = 8;

  int64_t count_;
  int whole_, slabs_, lastBand_;
  Divisor splits_, bandTiles_, width_, lastWidth_;
};

// Whether this is the last of a strip's `splits` warps to count itself. One that is `patient` gives
// the others a moment, or the slowest block would be last for all its strips.
__device__ __forceinline__ bool countsLast(unsigned* counter, int splits, bool patient) {
  constexpr int kMostLooks = 8;
  for (int look = 0; patient && look < kMostLooks; ++look) {
    if (loadAcquire(reinterpret_cast<const int*>(counter)) != splits - 1) continue;
    *counter = 0;
    return true;
  }
  return countAround(counter, splits - 1) == splits - 1;
}

// Leaves the warp's sums in the workspace. The last warp to do so for a strip adds all its splits,
// in a fixed order, and it alone gets true.
template <int Blocks>
__device__ __forceinline__ bool joinSplits(const GemmJob& job, const Unit& unit, int warp,
                                           Fragment (&sums)[Blocks]) {
  constexpr int kFours = 2 * Blocks;
  constexpr int kAtOnce = Blocks > 4 ? 2 : 4;
  const int strip = (unit.rowTile * job.tokenTiles + unit.tokenTile) * kStrips + warp;
  const bool patient = warp % job.splits == unit.split;
  float4* const parts = reinterpret_cast<float4*>(job.parts) +
                        int64_t{strip} * job.splits * kFours * kWarpSize + laneId();
#pragma unroll
  for (int i = 0; i < kFours; ++i) {
    const float* const v = sums[i / 2].v + i % 2 * 4;
    __stcg(parts + (unit.split * kFours + i) * kWarpSize, float4{v[0], v[1], v[2], v[3]});
  }
  __syncwarp();
  const bool last = laneId() == 0 && countsLast(job.counters + strip, job.splits, patient);
  __syncwarp();
  if (!__any_sync(kAllLanes, last)) return false;

#pragma unroll
  for (Fragment& sum : sums) sum = {};
#pragma unroll 1
  for (int first = 0; first < job.splits; first += kAtOnce) {
    float4 fours[kAtOnce * kFours] = {};
#pragma unroll
    for (int i = 0; i < kAtOnce * kFours; ++i) {
      if (first + i / kFours < job.splits)
        fours[i] = __ldcg(parts + (first * kFours + i) * kWarpSize);
    }
#pragma unroll
    for (int i = 0; i < kAtOnce * kFours; ++i) {
      float* const v = sums[i % kFours / 2].v + i % 2 * 4;
      v[0] += fours[i].x, v[1] += fours[i].y, v[2] += fours[i].z, v[3] += fours[i].w;
    }
  }
  return true;
}

}  // namespace batchlin::cuda
