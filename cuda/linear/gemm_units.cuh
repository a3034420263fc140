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

// Leaves the warp's sums in the workspace. The last warp to do so for a strip adds all its splits,
// in a fixed order, and it alone gets true.
template <int Blocks>
__device__ __forceinline__ bool joinSplits(const GemmJob& job, const Unit& unit, int warp,
                                           Fragment (&sums)[Blocks]) {
  constexpr int kFours = 2 * Blocks, kPitch = kFours * kWarpSize;
  constexpr int kAtOnce = Blocks > 4 ? 2 : 4;
  const int strip = (unit.rowTile * job.tokenTiles + unit.tokenTile) * kStrips + warp;
  float4* parts =
      reinterpret_cast<float4*>(job.parts) + int64_t{strip} * job.splits * kPitch + laneId();
  float4* const own = parts + unit.split * kPitch;
#pragma unroll
  for (int i = 0; i < kFours; ++i) {
    const float* const v = sums[i / 2].v + i % 2 * 4;
    __stcg(own + i * kWarpSize, float4{v[0], v[1], v[2], v[3]});
  }
  __syncwarp();
  const bool last =
      laneId() == 0 && countAround(job.counters + strip, job.splits - 1) == job.splits - 1;
  __syncwarp();
  if (!__any_sync(kAllLanes, last)) return false;

#pragma unroll
  for (Fragment& sum : sums) sum = {};
#pragma unroll 1
  for (int left = job.splits; left > 0; left -= kAtOnce, parts += kAtOnce * kPitch) {
    float4 fours[kAtOnce * kFours] = {};
#pragma unroll
    for (int i = 0; i < kAtOnce * kFours; ++i) {
      if (i / kFours < left) fours[i] = __ldcg(parts + i * kWarpSize);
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
