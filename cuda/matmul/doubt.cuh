// When float32 sums made of TF32 parts are in doubt, and how a portion is then summed again.
#pragma once

#include "cuda/matmul/chains.cuh"

namespace batchlin::cuda {

// Watches for float32 operands so small that the low TF32 part would lose bits as a subnormal.
class FaintWatch {
 public:
  __device__ void operator()(const uint4& word) {
    least_ = min(least_, min(min(keyOf(word.x), keyOf(word.y)), min(keyOf(word.z), keyOf(word.w))));
  }
  __device__ bool sawOne() const { return least_ < keyOf(__float_as_uint(0x1p-113f)); }

 private:
  // In the order of the magnitudes, but with zero last.
  __device__ static uint32_t keyOf(uint32_t bits) { return 2 * bits - 1; }

  uint32_t least_ = UINT32_MAX;
};

// The parts of Inf make NaN, where IEEE 754 may want Inf.
template <class Tile>
__device__ __forceinline__ bool areFinite(typename Tile::Sums& sums) {
  float zeroIfFinite = 0;
#pragma unroll
  for (int i = 0; i < Tile::kSums; ++i) zeroIfFinite = fmaf(Tile::at(sums, i), 0, zeroIfFinite);
  return zeroIfFinite == 0;
}

// In ordinary arithmetic and straight from global memory, a few sums of each lane at a time. A
// chain has `chain` runs of Depth terms, and `totals` is as Chains takes it.
template <int Depth, class Tile>
__device__ __forceinline__ void sumPlainly(const MatmulParams& p, const Portions& all,
                                           const Portion<Tile>& portion, int chain, float* totals,
                                           typename Tile::Sums& sums) {
  const int row = portion.warpTop + mmaRow(), column = portion.warpStart + 2 * quadLane();
  const float* const left = firstOf<float>(p, all, portion, Side::Left);
  const float* const right = firstOf<float>(p, all, portion, Side::Right);
  Chains<Tile> chains(totals);
#pragma unroll
  for (int i = 0; i < Tile::kSums; ++i) Tile::at(sums, i) = 0;
  const int terms = portion.neededAcross() > 0 ? portion.terms : 0;
#pragma unroll 1
  for (int first = 0; first < terms; first += Depth) {
    if (first > 0) chains.advance(sums, chain);
    constexpr int kAtOnce = Tile::kSums < 16 ? Tile::kSums : 16;
#pragma unroll
    for (int begin = 0; begin < Tile::kSums; begin += kAtOnce) {
      float run[kAtOnce] = {};
#pragma unroll 1
      for (int term = first; term < min(first + Depth, terms); ++term) {
        // Rows past the last repeat it.
        const auto at = [&](const float* start, const LinedOperand& operand, int own, int rows) {
          return start[min(own, rows - 1) * operand.rowStride + term * operand.columnStride];
        };
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
          run[i] = fmaf(at(left, all.left, row + Tile::rowOf(begin + i), portion.rows),
                        at(right, all.right, column + Tile::columnOf(begin + i), portion.columns),
                        run[i]);
        }
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) Tile::at(sums, begin + i) += run[i];
    }
  }
  chains.addTo(sums);
}

}  // namespace batchlin::cuda
