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
  static constexpr bool kAlwaysScaled = true;
  // A warp's shared memory.
  struct Room {};

  __device__ WholeWeights(const LaneSlab<Packing>& slab, Room&) : slab_(slab) {}

  // What multiplies the sums of the lane's two rows, and whether any of the warp's may not be 1.
  __device__ float2 factors() const { return {slab_.heads[0].factor(), slab_.heads[1].factor()}; }
  __device__ bool isScaled() const { return true; }

  __device__ void decode(int run, Part* operands) const {
#pragma unroll
    for (int i = 0; i < kRunSteps; ++i) operands[i] = slab_.operand(run * kRunSteps + i);
  }

 private:
  LaneSlab<Packing> slab_;
};

// Each of a row's four lanes works out the groups of one run, two at a time. The weights are
// multiples of FP16's least number, so only those that might overflow need a factor.
template <class Packing>
class WholeWeights<Packing, true> {
  using Slab = LaneSlab<Packing>;
  static constexpr int kPairs = kRunSteps * kBlock / Packing::kGroup / 2;
  static constexpr int kTopCode = (1 << Packing::kBits) - 1;
  static constexpr int kTopScale = Slab::kSummed ? 63 : 15;
  // Below these, a block's two factors leave every weight in range.
  static constexpr int kGreatFactor = 16, kGreatMinimumFactor = 512;
  static_assert((kGreatFactor * kTopCode + kGreatMinimumFactor) * kTopScale < 65504);
  static constexpr int kRunPitch = 10;  // Of the eight quads, against bank conflicts.

  // A weight is (the biased code - middle) * step + centre.
  struct Groups {
    __half2 step, middle, centre;
  };

 public:
  static constexpr bool kAlwaysScaled = false;
  // The Groups of both rows.
  struct Room {
    uint4 stepsAndMiddles[kPairs][kRuns * kRunPitch - 2];
    uint2 centres[kPairs][kRuns * kRunPitch - 2];
  };

  __device__ WholeWeights(const Slab& slab, Room& room) : slab_(slab), room_(room) {
    __half2 both[2];
    bool small = true;
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      both[r] = bitCast<__half2>(slab.heads[r].words[Slab::Head::kScaleWords]);
      small &= __hblt2(__habs2(both[r]), __floats2half2_rn(kGreatFactor, kGreatMinimumFactor));
    }
    scaled_ = !__all_sync(kAllLanes, small);
    if (__builtin_expect(scaled_, false)) factors_ = {shrink(both[0]), shrink(both[1])};
    const int own = laneId() % 4 * kRunPitch + laneId() / 4;
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair) {
      const Groups first = centred(both[0], 0, pair), second = centred(both[1], 1, pair);
      const __half2 four[4] = {first.step, second.step, first.middle, second.middle};
      const __half2 two[2] = {first.centre, second.centre};
      room.stepsAndMiddles[pair][own] = bitCast<uint4>(four);
      room.centres[pair][own] = bitCast<uint2>(two);
    }
    __syncwarp();
  }

  __device__ float2 factors() const { return factors_; }
  __device__ bool isScaled() const { return scaled_; }

  __device__ void decode(int run, Part* operands) const {
    constexpr int kPairSteps = kRunSteps / kPairs;
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair) {
      const uint4 four = room_.stepsAndMiddles[pair][run * kRunPitch + laneId() / 4];
      const uint2 two = room_.centres[pair][run * kRunPitch + laneId() / 4];
#pragma unroll
      for (int i = pair * kPairSteps; i < (pair + 1) * kPairSteps; ++i) {
        uint32_t weights[4];
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          const auto pick = [&](uint32_t ofFirstRow, uint32_t ofSecond) {
            const auto x = bitCast<__half2>(j % 2 == 0 ? ofFirstRow : ofSecond);
            return i % kPairSteps < kPairSteps / 2 ? __low2half2(x) : __high2half2(x);
          };
          const __half2 codes = slab_.biasedCodes(run * kRunSteps + i, j);
          weights[j] = bitCast<uint32_t>(__hfma2(__hsub2(codes, pick(four.z, four.w)),
                                                 pick(four.x, four.y), pick(two.x, two.y)));
        }
        operands[i] = {weights[0], weights[2], weights[1], weights[3]};
      }
    }
  }

 private:
  // Brings a block's weights below 2^15 by a power of two, and gives its inverse.
  __device__ static float shrink(__half2& factors) {
    const float2 x = __half22float2(factors);
    const PowerOfTwo scale(fmaf(fabsf(x.x), kTopCode, fabsf(x.y)) * kTopScale, 14);
    factors = __floats2half2_rn(x.x * scale.value(), x.y * scale.value());
    return scale.inverse();
  }

  __device__ Groups centred(__half2 factors, int r, int pair) const {
    const uint32_t(&words)[Slab::kHeadWords] = slab_.heads[r].words;
    const int t = laneId() % 4;
    __half2 scales, minimums;
    if constexpr (Slab::kSummed) {
      scales = smallIntegers(pickBytes(words[0], words[1], 0x10 + 0x22 * t), 0x4140, 128);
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
    const int firstStep = t * kRunSteps + pair * 2;
    const __half2 biases = __floats2half2_rn(Slab::biasOf(firstStep),
                                             Slab::biasOf(firstStep + Packing::kGroup / kBlock));
    return {step, __hadd2(code, biases), __hsub2(centre, offsetRest)};
  }

  Slab slab_;
  const Room& room_;
  float2 factors_{1, 1};
  bool scaled_;
};

}  // namespace batchlin::cuda
