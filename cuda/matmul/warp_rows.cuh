// The way from a warp's 16 rows of sums to a result that needs only scaling, with no barrier of the
// block. A float16 result passes through shared memory, so that it leaves by whole aligned words.
#pragma once

#include "cuda/matmul/portion.cuh"
#include "cuda/product/half_slab.cuh"

namespace batchlin::cuda {

template <class Tile>
class WarpRows {
  static constexpr int kLines = kMmaRows / 2, kWords = Tile::kColumns / kHalvesInWord;

 public:
  // A line's extra word keeps its stores free of bank conflicts.
  struct Staging {
    uint4 words[kLines][kWords + 1];
  };

  __device__ WarpRows(const MatmulParams& p, const Portions& all, const Portion<Tile>& portion)
      : p_(p),
        pitch_(all.out.row),
        first_(all.splits.matrixOf(all.members, portion.index, portion.split) * all.out.member +
               (portion.top + portion.warpTop) * pitch_ + portion.start),
        rows_(portion.rows - portion.warpTop),
        columns_(portion.columns) {}

  static bool takes(const MatmulParams& p, const Portions& all) {
    return !all.mirrors && !p.residual.data && std::isnormal(static_cast<float>(p.alpha));
  }

  __device__ void store(const typename Tile::Sums& sums, Staging& staging) const {
    const float alpha = static_cast<float>(p_.alpha);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int lines = rows_ - half * kLines;
      if (lines <= 0) break;
      const int64_t first = first_ + half * kLines * pitch_;
      const auto pairAt = [&](int c) {
        return float2{alpha * sums[0][c].v[2 * half], alpha * sums[0][c].v[2 * half + 1]};
      };
      if (p_.dtype == Dtype::Float32) {
        storeFloats(static_cast<float*>(p_.out) + first, lines, pairAt);
        continue;
      }
      __syncwarp();
#pragma unroll
      for (int c = 0; c < kWords; ++c) {
        reinterpret_cast<__half2*>(&staging.words[mmaRow()][c])[quadLane()] =
            __float22half2_rn(pairAt(c));
      }
      __syncwarp();
      copyOut(static_cast<__half*>(p_.out) + first, lines, staging);
    }
  }

 private:
  template <class PairAt>
  __device__ void storeFloats(float* out, int lines, PairAt pairAt) const {
    float* const own = out + mmaRow() * pitch_ + 2 * quadLane();
    const int end = mmaRow() < lines ? columns_ - 2 * quadLane() : 0;
    const bool byPairs =
        (reinterpret_cast<uintptr_t>(out) / sizeof(float) | pitch_ | columns_) % 2 == 0;
#pragma unroll
    for (int c = 0; c < Tile::kAcross; ++c) {
      const float2 pair = pairAt(c);
      float* const to = own + c * kMmaColumns;
      const int left = end - c * kMmaColumns;
      if (byPairs && left > 0) *reinterpret_cast<float2*>(to) = pair;
      if (!byPairs && left > 0) to[0] = pair.x;
      if (!byPairs && left > 1) to[1] = pair.y;
    }
  }

  __device__ void copyOut(__half* out, int lines, const Staging& staging) const {
    const bool aligned = (misalignmentOf(out) | pitch_ | columns_) % kHalvesInWord == 0;
    // The elements of a line before its first whole word.
    const auto headOf = [&](int line) {
      return -misalignmentOf(out + line * pitch_) & (kHalvesInWord - 1);
    };
#pragma unroll
    for (int i = 0; i < kLines * kWords; i += kWarpSize) {
      const int line = (i + laneId()) / kWords, word = (i + laneId()) % kWords;
      const uint4* const from = &staging.words[line][word];
      const int head = aligned ? 0 : headOf(line), at = head + word * kHalvesInWord;
      const uint4 x = aligned ? from[0] : shiftedWord(from[0], from[1], head);
      if (line < lines && at + kHalvesInWord <= columns_) {
        *reinterpret_cast<uint4*>(out + line * pitch_ + at) = x;
      }
    }
    if (aligned) return;
#pragma unroll
    for (int i = 0; i < kLines * kHalvesInWord; i += kWarpSize) {
      const int line = (i + laneId()) / kHalvesInWord, own = laneId() % kHalvesInWord;
      const auto* const from = reinterpret_cast<const __half*>(staging.words[line]);
      const int head = min(headOf(line), columns_);
      const int tail = head + ((columns_ - head) & -kHalvesInWord) + own;
      if (line < lines && own < head) out[line * pitch_ + own] = from[own];
      if (line < lines && tail < columns_) out[line * pitch_ + tail] = from[tail];
    }
  }

  const MatmulParams& p_;
  int64_t pitch_, first_;
  int rows_, columns_;
};

}  // namespace batchlin::cuda
