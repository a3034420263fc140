// A slab: 16 rows by 256 columns of quantised weights, in the order in which a warp wants them.
//
// Lane 4g + t holds rows g and g + 8, as the left operand of 16 tensor-core steps. Register j of
// step s is a pair of codes of row g + 8 (j % 2), from column 16 s + 8 (j / 2) + 2 t on. A step's
// operand is scale * level(code), which FP16 holds exactly or nearly so. The row's factor and the
// minimums are applied to the sums in FP32, so their range and their cancellation cost nothing.
#pragma once

#include <cuda_fp16.h>

#include <bit>

#include "cuda/common/fragment.cuh"
#include "cuda/linear/packing.h"

namespace batchlin::cuda {

constexpr int kSteps = kSlab / kBlock;
constexpr int kLanePairs = 4 * kSteps;

// `Bits` of each of a lane's codes. A word serves one row. Bytes 0 and 2 hold the first pair of a
// step and bytes 1 and 3 the second, and the fields of a byte belong to successive runs of 32
// columns: so one mask makes two halves, or four bytes. A plane above `Below` lower bits spaces its
// fields as theirs are, which lets them share shifts.
template <int Bits, int Below = 8>
struct Plane {
  static constexpr int kFields = 8 / Bits;
  static constexpr int kVectors = kLanePairs / (8 * kFields);

  uint32_t words[4 * kVectors];

  __device__ static constexpr int wordOf(int index) {
    return index / 8 / kFields * 4 + index / 4 % 2 * 2 + index % 2;
  }
  __device__ static constexpr int placeOf(int index) {
    const int field = index / 8 % kFields, spaced = 8 / Below;
    return index / 2 % 2 * 8 + field % spaced * Below + field / spaced * Bits;
  }

  // `rest`, with a pair's bits added at place `to` of each half.
  __device__ uint32_t pair(int index, int to, uint32_t rest) const {
    return maskInto(moved(index, to), 0x00010001u * kMask << to, rest);
  }
  // The same for both pairs of a step's row r, at place `to` of each byte.
  __device__ uint32_t four(int step, int r, int to, uint32_t rest) const {
    return maskInto(moved(4 * step + r, to), 0x01010101u * kMask << to, rest);
  }
  // A pair's whole word, with the pair at place `to`.
  __device__ uint32_t moved(int index, int to) const {
    const int from = placeOf(index);
    return from >= to ? words[wordOf(index)] >> (from - to) : words[wordOf(index)] << (to - from);
  }
  __device__ void add(int index, uint32_t first, uint32_t second) {
    words[wordOf(index)] |= ((first & kMask) | (second & kMask) << 16) << placeOf(index);
  }

 private:
  static constexpr uint32_t kMask = (1 << Bits) - 1;
};

// Each of a selector's four low nibbles picks one of eight bytes. With its top bit set it gives
// that byte's sign instead, as 0 or 255.
__device__ __forceinline__ uint32_t pickBytes(uint32_t low, uint32_t high, uint32_t selector) {
  uint32_t picked;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(picked) : "r"(low), "r"(high), "r"(selector));
  return picked;
}

// Four-bit codes that pick from a table. A word holds one step's, and each half those of a row, in
// the order of a Plane's bytes.
struct TablePlane {
  static constexpr int kVectors = kSteps / 4;

  uint32_t words[kSteps];

  // The levels of a step's row r, as bytes.
  __device__ uint32_t levels(int step, int r, const uint4& table) const {
    const uint32_t within = (words[step] & 0x77777777) >> 16 * r;
    const uint32_t sides = maskInto(words[step] >> 1, 0x44444444, 0x32103210) >> 16 * r;
    return pickBytes(pickBytes(table.x, table.y, within), pickBytes(table.z, table.w, within),
                     sides);
  }
  __device__ void add(int index, uint32_t first, uint32_t second) {
    words[index / 4] |= (first | second << 8) << (index % 2 * 16 + index / 2 % 2 * 4);
  }
};

// The two bytes that `selector` picks, less `bias`: 0x64 above a byte makes the FP16 1024 + byte.
__device__ __forceinline__ __half2 smallIntegers(uint32_t bytes, uint32_t selector, int bias) {
  return __hsub2(bitCast<__half2>(__byte_perm(bytes, 0x64, selector)),
                 __float2half2_rn(1024 + bias));
}

// What one row of a slab has beside its codes. Each method of a group gives its number twice over.
template <class Packing>
struct RowHead {
  static constexpr Scales kScales = Packing::kScales;
  static constexpr bool kHalfScales = kScales == Scales::Halves || kScales == Scales::Centred;
  static constexpr int kGroups = kSlab / Packing::kGroup;
  // Centred: the central weights follow the scales, and then their codes.
  static constexpr int kCentresAt = kGroups / 2, kCodesAt = kGroups;
  static constexpr int kScaleWords =
      kScales == Scales::Centred ? kCodesAt + kGroups / 4 : kGroups / (kHalfScales ? 2 : 4);

  // The last word is the factor: over FP16 scales a float32 power of two, and otherwise an FP16
  // beside the minimums' factor.
  uint32_t words[kScaleWords + 1];

  __device__ float factor() const {
    const uint32_t last = words[kScaleWords];
    return kHalfScales ? __uint_as_float(last) : __low2float(bitCast<__half2>(last));
  }
  __device__ float minimumFactor() const {
    return __high2float(bitCast<__half2>(words[kScaleWords]));
  }

  __device__ __half2 scale(int group) const {
    if (kHalfScales) return halfAt(0, group);
    return kScales == Scales::Nibbles ? nibbleAt(group, 0) : byteOf(words[group / 4], group, 128);
  }
  __device__ __half2 minimum(int group) const { return nibbleAt(group, 4); }
  __device__ __half2 centre(int group) const { return halfAt(kCentresAt, group); }
  __device__ __half2 centralCode(int group, int plus) const {
    return byteOf(words[kCodesAt + group / 4], group, -plus);
  }

 private:
  __device__ static __half2 byteOf(uint32_t word, int group, int bias) {
    return smallIntegers(word, 0x4040 + 0x0101 * (group % 4), bias);
  }
  __device__ __half2 nibbleAt(int group, int shift) const {
    return byteOf(words[group / 4] >> shift & 0x0f0f0f0f, group, 0);
  }
  __device__ __half2 halfAt(int first, int group) const {
    return bitCast<__half2>(
        __byte_perm(words[first + group / 2], 0, group % 2 == 0 ? 0x1010 : 0x3232));
  }
};

// A lane's share, in registers.
template <class Packing>
struct LaneSlab {
  static constexpr int kLowBits = std::bit_floor(unsigned{Packing::kBits});
  static constexpr int kHighBits = Packing::kBits - kLowBits;
  using Head = RowHead<Packing>;
  using Low = std::conditional_t<Packing::kHasTable, TablePlane, Plane<kLowBits>>;
  using High = Plane<kHighBits == 0 ? 1 : kHighBits, kLowBits>;
  static constexpr int kVectors = Low::kVectors + (kHighBits == 0 ? 0 : High::kVectors);
  static constexpr int kHeadWords = sizeof(Head) / 4;

  // In memory: [vector][lane] of codes, [word][g] of both rows' heads, and [lane] of minimums or
  // the table.
  static constexpr int kHeadsAt = kVectors * kWarpSize * 16;
  static constexpr int kRestAt = kHeadsAt + kHeadWords * 8 * 8;
  static constexpr bool kSummed = Packing::kMinimums == Minimums::Summed;
  static constexpr int kBytes = kRestAt + (kSummed ? kWarpSize * 4 : Packing::kHasTable ? 16 : 0);

  Low low;
  High high;
  Head heads[2];
  uint32_t minimums;  // Bytes: groups 2t and 2t + 1 of the first row, then of the second.
  uint4 table;        // Bytes: the levels, with 128 added.

  __device__ void load(const std::byte* slab) {
    forWords(const_cast<std::byte*>(slab), [](auto& word, auto* at) { word = __ldcs(at); });
  }
  __device__ void loadShared(const std::byte* slab) {
    forWords(const_cast<std::byte*>(slab), [](auto& word, auto* at) { word = *at; });
  }
  __device__ void store(std::byte* slab) {
    forWords(slab, [](auto& word, auto* at) { *at = word; });
  }

  __device__ Part operand(int step) const {
    uint32_t registers[4];
#pragma unroll
    for (int j = 0; j < 4; ++j) registers[j] = bitCast<uint32_t>(pairAt(step, j));
    return {registers[0], registers[2], registers[1], registers[3]};
  }

  // Summed: its right operand is the sum of x over each group, high parts and then low parts.
  __device__ Part minimumOperand() const {
    const auto first = bitCast<uint32_t>(smallIntegers(minimums, 0x4140, 0));
    const auto second = bitCast<uint32_t>(smallIntegers(minimums, 0x4342, 0));
    return {first, first, second, second};
  }

  // Spread: its right operand is that of the step.
  __device__ Part minimumOperand(int step) const {
    const auto first = bitCast<uint32_t>(heads[0].minimum(step));
    const auto second = bitCast<uint32_t>(heads[1].minimum(step));
    return {first, first, second, second};
  }

  // A code at place p in the mantissa of the FP16 1024 >> p adds itself to that bias, which spares
  // shifts.
  __device__ static constexpr int biasOf(int step) { return 1024 >> Low::placeOf(4 * step) % 8; }
  __device__ __half2 biasedCodes(int step, int j) const {
    const int index = 4 * step + j, place = Low::placeOf(index) % 8;
    uint32_t bits = low.pair(index, place, 0x64006400u - place * 0x04000400u);
    if constexpr (kHighBits > 0) bits = high.pair(index, place + kLowBits, bits);
    return bitCast<__half2>(bits);
  }

 private:
  // The result is exact where there are minimums.
  __device__ __half2 pairAt(int step, int j) const {
    const Head& head = heads[j % 2];
    const int group = step * kBlock / Packing::kGroup;
    if constexpr (Packing::kHasTable) {
      const uint32_t levels = low.levels(step, j % 2, table);
      return __hmul2(smallIntegers(levels, j / 2 == 0 ? 0x4240 : 0x4341, 128), head.scale(group));
    } else {
      const __half2 x = biasedCodes(step, j);
      const __half2 bias = __float2half2_rn(-biasOf(step) - Packing::kZero);
      if constexpr (Packing::kScales == Scales::Centred) {
        const __half2 steps = __hsub2(x, head.centralCode(group, biasOf(step)));
        return __hfma2(steps, head.scale(group), head.centre(group));
      } else if constexpr (Packing::kMinimums != Minimums::None) {
        return __hfma2(x, head.scale(group), __hmul2(head.scale(group), bias));
      } else if constexpr (Head::kGroups > 1) {
        return __hmul2(__hadd2(x, bias), head.scale(group));
      } else {
        return __hadd2(x, bias);
      }
    }
  }

  template <class Move>
  __device__ void forWords(std::byte* slab, Move move) {
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      uint32_t* const own =
          v < Low::kVectors ? low.words + 4 * v : high.words + 4 * (v - Low::kVectors);
      uint4 four{own[0], own[1], own[2], own[3]};
      move(four, reinterpret_cast<uint4*>(slab) + v * kWarpSize + laneId());
      own[0] = four.x, own[1] = four.y, own[2] = four.z, own[3] = four.w;
    }
#pragma unroll
    for (int w = 0; w < kHeadWords; ++w) {
      uint2 both{heads[0].words[w], heads[1].words[w]};
      move(both, reinterpret_cast<uint2*>(slab + kHeadsAt) + w * 8 + laneId() / 4);
      heads[0].words[w] = both.x, heads[1].words[w] = both.y;
    }
    if (kSummed) move(minimums, reinterpret_cast<uint32_t*>(slab + kRestAt) + laneId());
    if (Packing::kHasTable) move(table, reinterpret_cast<uint4*>(slab + kRestAt));
  }
};

template <class Packing>
__device__ __forceinline__ const std::byte* slabAt(const LinearParams& p, int64_t strip, int slab) {
  const bool second = p.second && strip >= p.secondFrom / kBlock;
  if (second) strip -= p.secondFrom / kBlock;
  return static_cast<const std::byte*>(second ? p.second : p.weights) +
         (strip * slabsOf(p.shape) + slab) * LaneSlab<Packing>::kBytes;
}

// A warp asks L2 for a slab. That is only a hint, so it may come before awaitEarlierKernels().
template <class Packing>
__device__ __forceinline__ void prefetchSlab(const std::byte* slab) {
  prefetchToL2<LaneSlab<Packing>::kBytes>(slab);
}

// Calls visit(r, column, weight) for each of a lane's weights, in FP32. Columns count from the
// slab's.
template <class Packing, class Visit>
__device__ __forceinline__ void forWeights(const LaneSlab<Packing>& slab, Visit visit) {
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    const Part part = slab.operand(step);
    const uint32_t pairs[4] = {part.x, part.y, part.z, part.w};
    const uint32_t minimums =
        LaneSlab<Packing>::kSummed ? __shfl_sync(kAllLanes, slab.minimums, step / 4, 4) : 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int r = i / 2;
      const float2 x = __half22float2(bitCast<__half2>(pairs[i]));
      float minimum = minimums >> 8 * (2 * r + step / 2 % 2) & 0xff;
      if constexpr (Packing::kMinimums == Minimums::Spread) {
        minimum = __low2float(slab.heads[r].minimum(step));
      }
      const float offset =
          Packing::kMinimums == Minimums::None ? 0 : slab.heads[r].minimumFactor() * minimum;
      const int column = step * kBlock + i % 2 * 8 + laneId() % 4 * 2;
      visit(r, column, slab.heads[r].factor() * x.x - offset);
      visit(r, column + 1, slab.heads[r].factor() * x.y - offset);
    }
  }
}

}  // namespace batchlin::cuda
