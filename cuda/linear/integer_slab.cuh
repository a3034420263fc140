// A slab times one row of x on integer tensor cores. A weight costs little more than a mask,
// because scales are applied to the sums of their groups.
//
// Lane 4g + t gets the sums of rows g and g + 8, over half t / 2 of the columns, for two of x's
// four digits: the lower if t is even. So it loads only that half's scales.
#pragma once

#include "cuda/linear/digits.cuh"
#include "cuda/linear/slab.cuh"

namespace batchlin::cuda {

// sums += a * b, of 16 x 32 and 32 x 8 bytes. Those of b are signed.
template <bool Signed>
__device__ __forceinline__ void multiplyBytes(int (&sums)[4], const uint4& a, const uint2& b) {
  if constexpr (Signed) {
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
  } else {
    asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
  }
}

// The bits of `set` where `mask` has ones, and elsewhere those of `clear`.
__device__ __forceinline__ uint32_t chooseBits(uint32_t mask, uint32_t set, uint32_t clear) {
  uint32_t chosen;
  asm("lop3.b32 %0, %1, %2, %3, 0xe2;" : "=r"(chosen) : "r"(set), "r"(mask), "r"(clear));
  return chosen;
}

// A table of 16 levels as two of eight, whose picks add up to a code's level. The table that lacks
// the code gives -1 or 0 by the sign of its own entry, and the other's entry makes up for that.
template <class Format>
constexpr uint4 splitTableOf() {
  uint32_t words[4] = {};
  for (int code = 0; code < 16; ++code) {
    const int entry = Format::level(code) + (Format::level(code ^ 8) < 0);
    words[code / 4] |= (entry & 0xffu) << 8 * (code % 4);
  }
  return {words[0], words[1], words[2], words[3]};
}

template <class Packing>
class IntegerSlab {
  using Whole = LaneSlab<Packing>;
  using Head = RowHead<Packing>;

 public:
  static constexpr int kBytes = Whole::kBytes;
  static constexpr int kSummedGroup = Packing::kMinimums == Minimums::None ? 0 : Packing::kGroup;

  __device__ void load(const std::byte* slab) {
    whole_.load(slab);
    const auto* const heads = reinterpret_cast<const uint2*>(slab + Whole::kHeadsAt) + laneId() / 4;
    const int half = laneId() / 2 % 2;
#pragma unroll
    for (int w = 0; w < kScaleWords && Head::kGroups > 1; ++w) {
      scales_[w] = __ldcs(heads + 8 * (half * kScaleWords + w));
      if (kCentred) centres_[w] = __ldcs(heads + 8 * (Head::kCentresAt + half * kScaleWords + w));
    }
    if (kCentred) centralCodes_ = __ldcs(heads + 8 * (Head::kCodesAt + half));
  }

  // The lane's parts of its two rows' products. `table` is splitTableOf() the format, if it has
  // one.
  __device__ float2 times(const DigitStretch& x, const uint4& table) const {
    int wholes[4] = {};
    float parts[2] = {};
#pragma unroll
    for (int turn = 0; turn < 4; ++turn) {
      const int run = Packing::kBits == 3 ? turn % 2 * 2 + turn / 2 : turn;  // See addSteps().
      const uint4 both = x.operands(run);
      const uint2 operands[2] = {{both.x, both.y}, {both.z, both.w}};
      constexpr int kGroupSteps = 8 / kGroups;
#pragma unroll
      for (int first = 0; first < 2; first += kGroupSteps) {
        int sums[4] = {}, sumsOfX[4] = {};
#pragma unroll
        for (int i = first; i < first + kGroupSteps; ++i) {
          addSteps(sums, 2 * run + i, operands[i], table);
          if (kCentred) multiplyBytes<true>(sumsOfX, repeated(1 << placeOf(run)), operands[i]);
        }
        if constexpr (Head::kHalfScales) {
          addScaled(parts, run, sums, sumsOfX[0] + 256 * sumsOfX[1]);
        } else {
#pragma unroll
          for (int i = 0; i < 4; ++i) {
            wholes[i] += sums[i] * wholeScale(i / 2, (2 * run + first) / kGroupSteps, run);
          }
        }
      }
    }

    constexpr float kUnit = 1.0f / (1 << kDigitShift) / (Head::kHalfScales ? 1 : 1 << kTopPlace);
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      if (!Head::kHalfScales) parts[r] = fmaf(256, wholes[2 * r + 1], wholes[2 * r]);
      parts[r] = parts[r] * (laneId() % 2 == 0 ? kUnit : 65536 * kUnit) * whole_.heads[r].factor();
      if constexpr (kSummedGroup > 0) {
        parts[r] = fmaf(-whole_.heads[r].minimumFactor(), offsetOf(r, x), parts[r]);
      }
    }
    return {parts[0], parts[1]};
  }

 private:
  static constexpr bool kCentred = Packing::kScales == Scales::Centred;
  // Of half a row.
  static constexpr int kGroups = Packing::kGroup == kBlock ? 8 : 4;
  static constexpr int kScaleWords = kGroups / (Head::kHalfScales ? 2 : 4);

  // Where the codes of a run of 32 columns lie in their bytes. They move only if they must.
  __host__ __device__ static constexpr int placeOf(int run) {
    if (Packing::kHasTable || Packing::kBits > 4) return 0;
    return Packing::kBits == 2 ? run * 2 : Packing::kBits == 3 ? run / 2 * 4 : run % 2 * 4;
  }
  static constexpr int kTopPlace = placeOf(3);

  __device__ static uint4 repeated(int byte) {
    const uint32_t word = 0x01010101u * (byte & 0xff);
    return {word, word, word, word};
  }
  __device__ static uint32_t ofRow(const uint2& words, int r) { return r == 0 ? words.x : words.y; }
  __device__ static float halfOf(const uint2 (&words)[kScaleWords], int r, int group) {
    const auto two = bitCast<__half2>(ofRow(words[group / 2], r));
    return group % 2 == 0 ? __low2float(two) : __high2float(two);
  }

  // Adds the levels of steps s and s + 8, moved to their run's place, times x.
  __device__ void addSteps(int (&sums)[4], int s, const uint2& x, const uint4& table) const {
    const auto operand = [&](auto four) -> uint4 {
      return {four(s, 0), four(s, 1), four(s + 8, 0), four(s + 8, 1)};
    };
    if constexpr (Packing::kHasTable) {
      const auto picks = [&](uint32_t low, uint32_t high, uint32_t flip) {
        return operand([&](int step, int r) {
          return pickBytes(low, high, (whole_.low.words[step] ^ flip) >> 16 * r);
        });
      };
      multiplyBytes<true>(sums, picks(table.x, table.y, 0), x);
      multiplyBytes<true>(sums, picks(table.z, table.w, 0x88888888), x);
    } else {
      const int place = placeOf(s / 2);
      const auto codes = [&](int step, int r) {
        if constexpr (Packing::kBits == 3) {
          // Runs 0 and 2 share the work of joining their planes, as do runs 1 and 3.
          const int index = 4 * step + r;
          const uint32_t joined = chooseBits(0x33333333, whole_.low.moved(index, place),
                                             whole_.high.moved(index, place + 2));
          return joined & 0x07070707u << place;
        }
        const uint32_t low = whole_.low.four(step, r, place, 0);
        if (Whole::kHighBits == 0) return low;
        return whole_.high.four(step, r, place + Whole::kLowBits, low);
      };
      multiplyBytes<false>(sums, operand(codes), x);
      if (Packing::kZero != 0) multiplyBytes<true>(sums, repeated(-(Packing::kZero << place)), x);
    }
  }

  // A group's scale, times what takes its run's place to the top one.
  __device__ int wholeScale(int r, int group, int run) const {
    const uint32_t unit = 1 << (kTopPlace - placeOf(run));
    if (Head::kGroups == 1) return unit;
    const uint32_t word = ofRow(scales_[group / 4], r), picked = unit << group % 4 * 8;
    if (Packing::kScales == Scales::Nibbles) return __dp4a(word & 0x0f0f0f0f, picked, 0u);
    return __dp4a(word, picked, 0 - 128 * unit);
  }

  __device__ void addScaled(float (&parts)[2], int run, const int (&sums)[4], int sumOfX) const {
    const float unit = 1.0f / (1 << placeOf(run));
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      int steps = sums[2 * r] + 256 * sums[2 * r + 1];
      if constexpr (kCentred) {
        steps -= static_cast<int>(__byte_perm(ofRow(centralCodes_, r), 0, 0x4440 + run)) * sumOfX;
        parts[r] = fmaf(halfOf(centres_, r, run), unit * sumOfX, parts[r]);
      }
      parts[r] = fmaf(halfOf(scales_, r, run), unit * steps, parts[r]);
    }
  }

  // Minimums times sums of x, over quarter t of the columns.
  __device__ float offsetOf(int r, const DigitStretch& x) const {
    constexpr int kCount = kGroups / 2;
    struct alignas(4 * kCount) Sums {
      float of[kCount];
    };
    const Sums sums = reinterpret_cast<const Sums*>(x.sums())[laneId() % 4];
    const uint32_t front = ofRow(scales_[0], r), back = ofRow(scales_[kScaleWords - 1], r);
    const uint32_t own = laneId() % 2 == 0 ? front : back;
    const uint32_t bytes = Whole::kSummed ? whole_.minimums : own & 0xf0f0f0f0;
    float offset = 0;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const uint32_t minimum = __byte_perm(bytes, 0, 0x4440 + (Whole::kSummed ? 2 * r + i : i));
      offset = fmaf(__uint_as_float(minimum), sums.of[i], offset);
    }
    return offset * (Whole::kSummed ? kSumsShortfall : kSumsShortfall / 16);
  }

  Whole whole_;  // Its scales and its table are never used, so never loaded.
  // Each of both rows.
  uint2 scales_[kScaleWords], centres_[kScaleWords], centralCodes_;
};

}  // namespace batchlin::cuda
