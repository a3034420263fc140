// How the Hopper kernel of linear cuts its product into units, and what becomes of a unit's sums.
//
// A unit is 128 rows, a tile of tokens and a share of k. Each warp has a strip of it, as a Fragment
// for each 16 tokens, whose v[4h + 2r + e] is row g + 8r and token 8h + 2t + e.
#pragma once

#include <algorithm>

#include "cuda/common/divisor.h"
#include "cuda/linear/activations.cuh"
#include "cuda/linear/gemm_job.h"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {

struct Unit {
  int tokenTile, rowTile, split;
  int first, slabs;
};

// Units that run together share weights and x in L2: they go down the rows in bands of token tiles.
class Units {
 public:
  Units(const LinearParams& p, const GemmJob& job) : slabs_(slabsOf(p.shape)) {
    // Routed tiles can share only x.
    const int64_t band = job.routing.experts ? 1 : std::min<int64_t>(kBand, job.tokenTiles);
    const int64_t rowTiles = job.pitch / kTile, wholeBands = (job.tokenTiles - 1) / band;
    count_ = rowTiles * job.tokenTiles * job.splits;
    requirePlan(count_ <= INT32_MAX / 2 && int64_t{slabs_} * job.splits <= INT32_MAX,
                "it has too many tiles");
    splits_ = Divisor(job.splits);
    bandTiles_ = Divisor(band * rowTiles);
    width_ = Divisor(band);
    lastWidth_ = Divisor(job.tokenTiles - wholeBands * band);
    lastBand_ = static_cast<int>(wholeBands);
  }

  __host__ __device__ int count() const { return static_cast<int>(count_); }

  __device__ Unit operator[](int index) const {
    const auto [tile, split] = splits_.divide(index);
    const auto [band, within] = bandTiles_.divide(tile);
    const auto [rowTile, across] = (band == lastBand_ ? lastWidth_ : width_).divide(within);
    const int first = splits_.quotient(slabs_ * split);
    const int end = splits_.quotient(slabs_ * (split + 1));
    return {band * width_.value() + across, rowTile, split, first, end - first};
  }

 private:
  static constexpr int kBand = 8;

  int64_t count_;
  int slabs_, lastBand_;
  Divisor splits_, bandTiles_, width_, lastWidth_;
};

// Leaves the warp's sums in the workspace. The last warp to do so for a strip adds all its splits,
// in a fixed order, and it alone gets true.
template <int Blocks>
__device__ __forceinline__ bool joinSplits(const GemmJob& job, const Unit& unit, int warp,
                                           Fragment (&sums)[Blocks]) {
  constexpr int kFours = 2 * Blocks;
  constexpr int kAtOnce = Blocks > 4 ? 2 : 4;
  const int strip = (unit.rowTile * job.tokenTiles + unit.tokenTile) * kStrips + warp;
  float4* const parts = reinterpret_cast<float4*>(job.parts) +
                        int64_t{strip} * job.splits * kFours * kWarpSize + laneId();
#pragma unroll
  for (int i = 0; i < kFours; ++i) {
    const float* const v = sums[i / 2].v + i % 2 * 4;
    __stcg(parts + (unit.split * kFours + i) * kWarpSize, float4{v[0], v[1], v[2], v[3]});
  }
  __syncwarp();
  int before = 0;
  if (laneId() == 0) before = countAround(job.counters + strip, job.splits - 1);
  __syncwarp();
  if (__shfl_sync(kAllLanes, before, 0) != job.splits - 1) return false;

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

// A warp's room in shared memory, through which each lane comes by four adjacent outputs.
template <int Blocks>
class StripStaging {
 public:
  __device__ void store(const LinearParams& p, const GemmJob& job, const Unit& unit, int warp,
                        Fragment (&sums)[Blocks]) {
    const int g = laneId() / 4, t = laneId() % 4;
    const int64_t top = int64_t{unit.rowTile} * kTile + warp * kBlock;
    const int64_t firstToken = int64_t{unit.tokenTile} * job.tokens;
    const int tokens = min(job.rowsEnd(unit.tokenTile, p.m) - firstToken, int64_t{job.tokens});
    if (top >= p.shape.n) return;
    if (job.unscales) {
      const float2* const pairs = reinterpret_cast<const float2*>(job.unscales + firstToken) + t;
#pragma unroll
      for (int i = 0; i < 8 * Blocks; ++i) {
        sums[i / 8].v[i % 8] *= i % 2 == 0 ? pairs[i / 4 * 4].x : pairs[i / 4 * 4].y;
      }
    }
    const MatrixView residual(p.residual), out({p.out, p.dtype, p.outPitch, 1});
    const bool byFours =
        top + kBlock <= p.shape.n && out.byFours() && (!residual.data || residual.byFours());
    Lines to(out, firstToken + g, top + 4 * t), rests(residual, firstToken + g, top + 4 * t);
#pragma unroll 1
    for (int first = 0; first < tokens; first += kTokens) {
#pragma unroll
      for (int b = 0; b < Blocks; ++b) {
        if (first != b * kBlock / kTokens * kTokens) continue;
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          const int token = b * kBlock % kTokens + i / 4 * 8 + 2 * t + i % 2;
          lines_[token][g + i / 2 % 2 * 8] = sums[b].v[i];
        }
      }
      __syncwarp();
      if (byFours) {
        storeFours(to, rests, residual.data, tokens - first - g);
      } else {
#pragma unroll 1
        for (int i = laneId() / kBlock; i < min(kTokens, tokens - first); i += 2) {
          const int row = laneId() % kBlock;
          storeOutput(p, firstToken + first + i, top + row, lines_[i][row]);
        }
      }
      __syncwarp();
    }
  }

 private:
  static constexpr int kTokens = Blocks == 1 ? kBlock : 2 * kBlock;
  static constexpr int kPadding = 4;  // Against bank conflicts.

  // A lane's fours of a matrix: those of every eighth token.
  struct Lines {
    uintptr_t at;
    int64_t step;
    bool halves;

    __device__ Lines(const MatrixView& view, int64_t token, int64_t row)
        : halves(view.dtype == Dtype::Float16) {
      const int size = halves ? sizeof(__half) : sizeof(float);
      at = reinterpret_cast<uintptr_t>(view.data) + (token * view.rowStride + row) * size;
      step = 8 * view.rowStride * size;
    }

    // Calls visit(line, its four as a Word) for those of a pass that lie before token `end`.
    template <class Word, class Visit>
    __device__ void forNext(int end, Visit visit) {
#pragma unroll
      for (int i = 0; i < kTokens / 8; ++i, at += step) {
        if (8 * i < end) visit(i, *static_cast<Word*>(__cvta_global_to_generic(at)));
      }
    }
  };

  __device__ void storeFours(Lines& to, Lines& rests, bool hasRests, int end) const {
    float4 x[kTokens / 8], added[kTokens / 8] = {};
    if (hasRests && rests.halves) {
      uint2 pairs[kTokens / 8] = {};
      rests.template forNext<uint2>(end, [&](int i, const uint2& word) { pairs[i] = word; });
#pragma unroll
      for (int i = 0; i < kTokens / 8; ++i) {
        const float2 low = __half22float2(bitCast<__half2>(pairs[i].x));
        const float2 high = __half22float2(bitCast<__half2>(pairs[i].y));
        added[i] = {low.x, low.y, high.x, high.y};
      }
    } else if (hasRests) {
      rests.template forNext<float4>(end, [&](int i, const float4& word) { added[i] = word; });
    }
#pragma unroll
    for (int i = 0; i < kTokens / 8; ++i) {
      x[i] = reinterpret_cast<const float4*>(lines_[8 * i + laneId() / 4])[laneId() % 4];
      x[i].x += added[i].x, x[i].y += added[i].y, x[i].z += added[i].z, x[i].w += added[i].w;
    }
    if (to.halves) {
      to.template forNext<uint2>(end, [&](int i, uint2& word) {
        word = {bitCast<uint32_t>(__floats2half2_rn(x[i].x, x[i].y)),
                bitCast<uint32_t>(__floats2half2_rn(x[i].z, x[i].w))};
      });
    } else {
      to.template forNext<float4>(end, [&](int i, float4& word) { word = x[i]; });
    }
  }

  alignas(16) float lines_[kTokens][kBlock + kPadding];
};

}  // namespace batchlin::cuda
