// The way from a warp's 16 rows of sums to a result that needs only scaling, with no barrier of the
// block. A float16 result passes through shared memory, so that it leaves by whole sectors.
#pragma once

#include "cuda/matmul/portion.cuh"
#include "cuda/matmul/register_product.cuh"
#include "cuda/product/half_slab.cuh"

namespace batchlin::cuda {

template <class Tile>
class WarpRows {
  static constexpr int kLines = kMmaRows / 2, kWords = Tile::kColumns / kHalvesInWord;
  static constexpr int kSector = kSectorBytes / sizeof(__half);
  // Of a copy: the lanes along a line, and the lines at once.
  static constexpr int kLanes = std::bit_ceil(unsigned{kWords}), kApart = kWarpSize / kLanes;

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
        columns_(portion.columns),
        opens_(all.overlap == 0 || portion.start == 0),
        closes_(all.overlap == 0 || portion.start + portion.columns == p.n) {}

  static bool takes(const MatmulParams& p, const Portions& all) {
    return !all.mirrors && !p.residual.data && std::isnormal(static_cast<float>(p.alpha));
  }

  __device__ void store(typename Tile::Sums& sums, Staging& staging) const {
    const float alpha = static_cast<float>(p_.alpha);
    if (alpha != 1) {
#pragma unroll
      for (int i = 0; i < Tile::kSums; ++i) Tile::at(sums, i) *= alpha;
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int lines = rows_ - half * kLines;
      if (lines <= 0) break;
      const int64_t first = first_ + half * kLines * pitch_;
      const auto pairAt = [&](int c) {
        return float2{sums[0][c].v[2 * half], sums[0][c].v[2 * half + 1]};
      };
      if (p_.dtype == Dtype::Float32) {
        storeFloats(static_cast<float*>(p_.out) + first, lines, pairAt);
        continue;
      }
      __syncwarp();
#pragma unroll
      for (int c = 0; c < kWords; c += 4) {
        const auto word = [&](int i) {
          return bitCast<uint32_t>(__float22half2_rn(pairAt(c + i)));
        };
        storeMatrices(&staging.words[laneId() % kLines][c + laneId() / kLines],
                      {word(0), word(1), word(2), word(3)});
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
    const auto shift = static_cast<unsigned>(reinterpret_cast<uintptr_t>(out) / sizeof(__half));
    const auto pitch = static_cast<unsigned>(pitch_);
    const int firstLine = laneId() / kLanes, word = laneId() % kLanes;
    __half* to = out + firstLine * pitch_ + word * kHalvesInWord;
    const uint4* const from = &staging.words[firstLine][word];
    // The elements of a line before its first whole sector.
    const auto headOf = [&](int line) -> int { return -(shift + line * pitch) % kSector; };
    if ((shift | pitch | columns_) % kHalvesInWord == 0) {
      // Every other line then starts alike.
      const auto endOf = [&](int line) {
        const int at = word * kHalvesInWord, head = headOf(line);
        const bool own =
            (opens_ || at >= head) && at < (closes_ ? columns_ : columns_ - kSector + head);
        return own ? lines - firstLine : 0;
      };
      const int ends[] = {endOf(firstLine), endOf(firstLine + 1)};
#pragma unroll
      for (int i = 0; i < kLines; i += kApart, to += kApart * pitch_) {
        if (i < ends[i % 2]) *reinterpret_cast<uint4*>(to) = from[i * (kWords + 1)];
      }
      return;
    }
    const int mostHead =
        columns_ - (word / 2 + 1) * kSector - (closes_ || word < kWords - 2 ? 0 : 1);
#pragma unroll
    for (int i = 0; i < kLines; i += kApart, to += kApart * pitch_) {
      const int head = headOf(firstLine + i);
      if (firstLine + i >= lines || head > mostHead) continue;
      const uint4* const words = from + i * (kWords + 1) + head / kHalvesInWord;
      *reinterpret_cast<uint4*>(to + head) = shiftedWord(words[0], words[1], head % kHalvesInWord);
    }
    if (!opens_ && !closes_) return;
#pragma unroll
    for (int i = 0; i < kLines; i += kWarpSize / kSector) {
      const int line = i + laneId() / kSector, own = laneId() % kSector;
      const auto* const sums = reinterpret_cast<const __half*>(staging.words[line]);
      const int head = min(headOf(line), columns_);
      const int tail = head + ((columns_ - head) & -kSector) + own;
      if (opens_ && line < lines && own < head) out[line * pitch_ + own] = sums[own];
      if (closes_ && line < lines && tail < columns_) out[line * pitch_ + tail] = sums[tail];
    }
  }

  const MatmulParams& p_;
  int64_t pitch_, first_;
  int rows_, columns_;
  bool opens_, closes_;  // No other tile stores the lines' first elements, or their last.
};

}  // namespace batchlin::cuda
