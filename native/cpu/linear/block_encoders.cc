// Chooses a block's factors and codes for a small squared error.
//
// Codes are rounded against the factors as stored, so the factors' own rounding adds little error.
// A value outside the encoder's range gives a meaningless block, but nothing undefined.
#include "native/cpu/linear/block_encoders.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "native/cpu/runtime/half.h"

namespace batchlin::cpu {
namespace {

// Four lanes are a single register on every processor.
using Quad = float __attribute__((vector_size(16)));

float total(Quad lanes) { return (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]); }

// The nearest integer from `least` to `most`; `least` for NaN.
template <class V>
V nearest(V value, float least, float most) {
  constexpr float kNoFraction = 0x1.8p23f;
  value = value > least ? value : least;
  value = value < most ? value : most;
  return value + kNoFraction - kNoFraction;
}

float reciprocal(float value) { return value > 0x1p-64f ? 1 / value : 0; }

// Writes the least FP16 number that is not below `wanted`, and gives its value. Rounding down would
// clip the largest weights, and badly where the factor is subnormal.
float storeFactor(float wanted, uint8_t* to) {
  const float size = wanted > 0 ? std::min(wanted, kLargestFactor) : 0;
  uint16_t bits = toHalf(size);
  if (fromHalf(bits) < size) ++bits;
  to[0] = bits & 255;
  to[1] = bits >> 8;
  return fromHalf(bits);
}

// The 16 values step * code - depth that a group of Q4_K can take. Neither field is negative.
struct Ladder {
  float step = 0, depth = 0;
};

// The weights that share a Ladder.
class Group {
 public:
  static constexpr int kSize = formats::Q4_K::kGroup;

  explicit Group(const float* values) { std::memcpy(quads_, values, sizeof quads_); }

  // Calls visit(weights, their codes) for each four weights in turn.
  template <class Visit>
  void round(Ladder ladder, Visit visit) const {
    const float inverse = reciprocal(ladder.step);
    for (const Quad weights : quads_) {
      visit(weights, nearest((weights + ladder.depth) * inverse, 0, 15));
    }
  }

  float error(Ladder ladder) const {
    Quad sum = {};
    round(ladder, [&](Quad weights, Quad codes) {
      const Quad miss = codes * ladder.step - ladder.depth - weights;
      sum += miss * miss;
    });
    return total(sum);
  }

  // The ladder that fits best by least squares, if each weight keeps the code that `ladder` gives.
  Ladder refit(Ladder ladder) const {
    Quad sums[4] = {};
    round(ladder, [&](Quad weights, Quad codes) {
      sums[0] += codes;
      sums[1] += codes * codes;
      sums[2] += weights;
      sums[3] += weights * codes;
    });
    const float q = total(sums[0]), qq = total(sums[1]), w = total(sums[2]), wq = total(sums[3]);
    const float spread = kSize * qq - q * q;
    if (spread <= 0) return ladder;
    const float step = (kSize * wq - w * q) / spread, depth = (step * q - w) / kSize;
    return depth >= 0 ? Ladder{step, depth} : Ladder{wq / qq, 0};
  }

 private:
  Quad quads_[kSize / 4];
};

// Rounding and refitting in turn finds only a nearby minimum. So it starts from several ladders,
// which overshoot or fall short of each end of the range by a part of a step.
Ladder fitLadder(const float* values) {
  constexpr float kInsets[] = {-0.3f, 0.3f};
  const auto [least, most] = std::minmax_element(values, values + Group::kSize);
  const float low = std::min(*least, 0.0f), high = *most, step = (high - low) / 15;
  const Group group(values);
  Ladder best{step, -low};
  float leastError = group.error(best);
  const auto descend = [&](float below, float above) {
    const float depth = std::max(-low - below * step, 0.0f);
    const Ladder found = group.refit(group.refit({(high - above * step + depth) / 15, depth}));
    const float error = group.error(found);
    if (error >= leastError) return;
    best = found;
    leastError = error;
  };
  descend(0, 0);
  for (const float below : kInsets) {
    for (const float above : kInsets) descend(below, above);
  }
  return best;
}

// A ladder in 6-bit multiples of the block's two factors.
struct Multiples {
  int scale = 0, minimum = 0;

  Ladder of(Ladder factors) const { return {factors.step * scale, factors.depth * minimum}; }
};

// The best of the multiples next to `ideal`. The nearest is often not the best.
Multiples snapLadder(const Group& group, Ladder ideal, Ladder factors) {
  const int scale = nearest(ideal.step * reciprocal(factors.step), 1, 62);
  const int minimum = nearest(ideal.depth * reciprocal(factors.depth), 1, 62);
  Multiples best;
  float leastError = std::numeric_limits<float>::infinity();
  for (int at = 0; at < 9; ++at) {
    const Multiples tried{scale + at / 3 - 1, minimum + at % 3 - 1};
    const float error = group.error(tried.of(factors));
    if (error >= leastError) continue;
    best = tried;
    leastError = error;
  }
  return best;
}

// The inverse of Q4_K::scale and Q4_K::minimum, on a block that starts as zeros.
void storeMultiples(Multiples multiples, int group, uint8_t* block) {
  const auto [scale, minimum] = multiples;
  if (group < 4) {
    block[4 + group] |= scale;
    block[8 + group] |= minimum;
  } else {
    block[8 + group] = (scale & 15) | (minimum & 15) << 4;
    block[group] |= scale >> 4 << 6;
    block[4 + group] |= minimum >> 4 << 6;
  }
}

}  // namespace

void Q4_KEncoder::encode(const float* values, uint8_t* block) {
  constexpr int kGroups = kWeights / kGroup;
  Ladder ideals[kGroups], largest;
  for (int j = 0; j < kGroups; ++j) {
    ideals[j] = fitLadder(values + j * kGroup);
    largest = {std::max(largest.step, ideals[j].step), std::max(largest.depth, ideals[j].depth)};
  }

  std::memset(block, 0, kBytes);
  const Ladder factors{storeFactor(largest.step / 63, block),
                       storeFactor(largest.depth / 63, block + 2)};
  for (int j = 0; j < kGroups; ++j) {
    const Group group(values + j * kGroup);
    const Multiples multiples = snapLadder(group, ideals[j], factors);
    storeMultiples(multiples, j, block);
    uint8_t* nibbles = block + 16 + j / 2 * kGroup;
    group.round(multiples.of(factors), [&](Quad, Quad codes) {
      for (int lane = 0; lane < 4; ++lane) *nibbles++ |= static_cast<int>(codes[lane]) << j % 2 * 4;
    });
  }
}

// -128 is never written: other readers negate codes as int8.
void Q8_0Encoder::encode(const float* values, uint8_t* block) {
  float largest = 0;
  for (int i = 0; i < kWeights; ++i) largest = std::max(largest, std::abs(values[i]));
  const float inverse = reciprocal(storeFactor(largest / 127, block));
  for (int i = 0; i < kWeights; i += 4) {
    Quad weights;
    std::memcpy(&weights, values + i, sizeof weights);
    const Quad codes = nearest(weights * inverse, -127, 127);
    for (int lane = 0; lane < 4; ++lane) block[2 + i + lane] = static_cast<int>(codes[lane]);
  }
}

}  // namespace batchlin::cpu
