// A warpgroup's room in shared memory, through which its sums reach the result in whole lines.
#pragma once

#include "cuda/linear/activations.cuh"
#include "cuda/linear/gemm_units.cuh"

namespace batchlin::cuda {

template <int Blocks>
class Staging {
 public:
  // All four warps call this together, unless k is split.
  __device__ void store(const LinearParams& p, const GemmJob& job, const Unit& unit, int warp,
                        Fragment (&sums)[Blocks]) {
    const int g = laneId() / 4, t = laneId() % 4, ownRows = warp % kGroupWarps * kBlock;
    const int64_t top = int64_t{unit.rowTile} * kTile + warp / kGroupWarps * kRows;
    const int64_t firstToken = int64_t{unit.tokenTile} * job.tokens;
    const int tokens = min(job.rowsEnd(unit.tokenTile, p.m) - firstToken, int64_t{job.tokens});
    if (job.unscales) {
      const float2* const pairs = reinterpret_cast<const float2*>(job.unscales + firstToken) + t;
#pragma unroll
      for (int i = 0; i < 8 * Blocks; ++i) {
        sums[i / 8].v[i % 8] *= i % 2 == 0 ? pairs[i / 4 * 4].x : pairs[i / 4 * 4].y;
      }
    }
    const bool together = job.splits == 1;
    const auto meet = [&] {
      if (!together) return __syncwarp();
      asm volatile("bar.sync %0, 128;" ::"r"(kFirstBarrier + warp / kGroupWarps) : "memory");
    };
    // The lane stores these four rows of every eighth token.
    const int line = together ? threadIdx.x / kBlock % 8 : g;
    const int row = together ? threadIdx.x % kBlock * 4 : ownRows + 4 * t;
    const int rows = min(p.shape.n - top - row, int64_t{4});
    const MatrixView residual(p.residual), out({p.out, p.dtype, p.outPitch, 1});
    const bool byFours = rows == 4 && out.byFours() && (!residual.data || residual.byFours());
    Lines to(out, firstToken + line, top + row), rests(residual, firstToken + line, top + row);
#pragma unroll 1
    for (int first = 0; first < tokens; first += kTokens) {
#pragma unroll
      for (int b = 0; b < Blocks; ++b) {
        if (first != b * kBlock / kTokens * kTokens) continue;
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          const int token = b * kBlock % kTokens + i / 4 * 8 + 2 * t + i % 2;
          lines_[token][ownRows + g + i / 2 % 2 * 8] = sums[b].v[i];
        }
      }
      meet();
      if (byFours) {
        storeFours(&lines_[line][row], to, rests, residual.data, tokens - first - line);
      } else {
#pragma unroll 1
        for (int token = line; token < min(kTokens, tokens - first); token += 8) {
#pragma unroll 1
          for (int r = row; r < row + rows; ++r) {
            storeOutput(p, firstToken + first + token, top + r, lines_[token][r]);
          }
        }
      }
      meet();
    }
  }

 private:
  static constexpr int kTokens = Blocks == 1 ? kBlock : 2 * kBlock;
  static constexpr int kRows = kGroupWarps * kBlock;
  static constexpr int kPitch = kRows + 4;  // Against bank conflicts.
  static constexpr int kFirstBarrier = 3;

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

  __device__ static void storeFours(const float* from, Lines& to, Lines& rests, bool hasRests,
                                    int end) {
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
      x[i] = *reinterpret_cast<const float4*>(from + 8 * i * kPitch);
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

  alignas(16) float lines_[kTokens][kPitch];
};

}  // namespace batchlin::cuda
