// A slab's weights with their minimums taken off, so that a product needs no sums of x.
//
// FP16 holds neither scale * code nor the minimum exactly, and near zero the two cancel. So each
// group counts from the code whose weight lies nearest to zero, and that weight is found exactly.
#pragma once

#include "cuda/linear/activations.cuh"
#include "cuda/linear/slab.cuh"

namespace batchlin::cuda {

// A run is a quarter of a slab's steps.
constexpr int kRunSteps = 4;
constexpr int kRuns = kSteps / kRunSteps;

template <class Packing, bool = Packing::kMinimums != Minimums::None>
class WholeWeights {
 public:
  __device__ explicit WholeWeights(const LaneSlab<Packing>& slab) : slab_(slab) {}

  // What multiplies the sums of the lane's two rows.
  __device__ float2 factors() const { return {slab_.heads[0].factor(), slab_.heads[1].factor()}; }

  __device__ void decode(int run, Part* operands) const {
#pragma unroll
    for (int i = 0; i < kRunSteps; ++i) operands[i] = slab_.operand(run * kRunSteps + i);
  }

 private:
  LaneSlab<Packing> slab_;
};

// Each of a row's four lanes works out the groups of one run, two at a time.
template <class Packing>
class WholeWeights<Packing, true> {
  using Slab = LaneSlab<Packing>;
  static constexpr int kPairs = kRunSteps * kBlock / Packing::kGroup / 2;
  static constexpr int kTopCode = (1 << Packing::kBits) - 1;
  static constexpr int kTopScale = Slab::kSummed ? 63 : 15;

  // A weight is (the biased code - middle) * step + centre.
  struct Groups {
    __half2 step, middle, centre;
  };

 public:
  __device__ explicit WholeWeights(const Slab& slab) : slab_(slab) {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const float d = slab.heads[r].factor(), least = slab.heads[r].minimumFactor();
      const PowerOfTwo scale(fmaf(fabsf(d), kTopCode, fabsf(least)) * kTopScale, 14);
      const __half2 both = __floats2half2_rn(d * scale.value(), least * scale.value());
      factors_[r] = scale.inverse();
#pragma unroll
      for (int pair = 0; pair < kPairs; ++pair) own_[r][pair] = centred(both, r, pair);
    }
  }

  __device__ float2 factors() const { return {factors_[0], factors_[1]}; }

  __device__ void decode(int run, Part* operands) const {
    Groups groups[2][kPairs];
#pragma unroll
    for (int i = 0; i < 2 * kPairs; ++i) {
      const auto fetch = [&](__half2 x) {
        return bitCast<__half2>(__shfl_sync(kAllLanes, bitCast<uint32_t>(x), run, kRuns));
      };
      const Groups& own = own_[i % 2][i / 2];
      groups[i % 2][i / 2] = {fetch(own.step), fetch(own.middle), fetch(own.centre)};
    }
#pragma unroll
    for (int i = 0; i < kRunSteps; ++i) {
      const int group = i * kBlock / Packing::kGroup;
      const auto pick = [&](__half2 x) {
        return group % 2 == 0 ? __low2half2(x) : __high2half2(x);
      };
      uint32_t pairs[4];
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const Groups& g = groups[j % 2][group / 2];
        const __half2 steps = __hsub2(biasedCodes(run * kRunSteps + i, j), pick(g.middle));
        pairs[j] = bitCast<uint32_t>(__hfma2(steps, pick(g.step), pick(g.centre)));
      }
      operands[i] = {pairs[0], pairs[2], pairs[1], pairs[3]};
    }
  }

 private:
  // Codes lie in the mantissa of 1024, or if they are the high nibbles of an odd group, of 64.
  static constexpr bool kNibbles = Packing::kBits == 4;

  __device__ __half2 biasedCodes(int step, int j) const {
    const int index = 4 * step + j;
    const int place = kNibbles ? Slab::Low::placeOf(index) % 8 : 0;
    uint32_t bits = slab_.low.pair(index, place, place == 0 ? 0x64006400u : 0x54005400u);
    if constexpr (Slab::kHighBits > 0) bits = slab_.high.pair(index, Slab::kLowBits, bits);
    return bitCast<__half2>(bits);
  }

  __device__ Groups centred(__half2 factors, int r, int pair) const {
    const uint32_t(&words)[Slab::kHeadWords] = slab_.heads[r].words;
    const int t = laneId() % 4;
    __half2 scales, minimums;
    if constexpr (Slab::kSummed) {
      scales = smallIntegers(__byte_perm(words[0], words[1], 0x10 + 0x22 * t), 0x4140, 128);
      minimums = smallIntegers(slab_.minimums, 0x4140 + 0x0202 * r, 0);
    } else {
      const uint32_t word = t & 2 ? (t & 1 ? words[3] : words[2]) : t & 1 ? words[1] : words[0];
      scales = smallIntegers(word & 0x0f0f0f0f, 0x4140 + 0x0202 * pair, 0);
      minimums = smallIntegers(word >> 4 & 0x0f0f0f0f, 0x4140 + 0x0202 * pair, 0);
    }
    const __half2 d = __low2half2(factors), least = __high2half2(factors);
    const __half2 step = __hmul2_rn(d, scales), offset = __hmul2_rn(least, minimums);
    const __half2 offsetRest = __hfma2(least, minimums, __hneg2(offset));
    // Any code serves a step of zero, and the maximum drops a NaN.
    const __half2 ratio =
        __floats2half2_rn(__low2float(offset) * roughReciprocal(__low2float(step)),
                          __high2float(offset) * roughReciprocal(__high2float(step)));
    const __half2 within = __hmin2(__hmax2(ratio, __float2half2_rn(0)), __float2half2_rn(kTopCode));
    const __half2 code = __hsub2(__hadd2(within, __float2half2_rn(1024)), __float2half2_rn(1024));
    const __half2 centre = __hfma2(d, __hmul2(scales, code), __hneg2(offset));
    return {step, __hadd2(code, __floats2half2_rn(1024, kNibbles ? 64 : 1024)),
            __hsub2(centre, offsetRest)};
  }

  Slab slab_;
  Groups own_[2][kPairs];
  float factors_[2];
};

}  // namespace batchlin::cuda
