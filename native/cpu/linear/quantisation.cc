// Converts between float32 and GGUF's blocks, runs of blocks shared among the threads.
//
// Blocks are independent, so the number of threads does not change a bit.
#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdio>

#include "native/core/error.h"
#include "native/cpu/context.h"
#include "native/cpu/linear/block_encoders.h"
#include "native/cpu/runtime/float_mode.h"
#include "native/cpu/runtime/half.h"
#include "native/cpu/runtime/tally.h"

namespace batchlin::cpu {
namespace {

constexpr int64_t kWeightsPerItem = 1 << 14;

// Calls body(values, bytes) for each block. `cycles` is the rough cost of a weight.
template <class Format, class Body>
void forEachBlock(Pool& pool, const QuantisationParams& params, const Watch& watch, double cycles,
                  Body body) {
  constexpr int64_t kBlocksPerItem = kWeightsPerItem / Format::kWeights;
  const int64_t weights = params.rows * params.k, blocks = weights / Format::kWeights;
  const int64_t items = ceilDiv(blocks, kBlocksPerItem);
  Tally tally(watch, items);
  pool.forEach(items, pool.widthFor(items, cycles * weights), [&](int64_t item, int) {
    const FloatMode mode(Subnormals::Keep);
    const int64_t end = std::min((item + 1) * kBlocksPerItem, blocks);
    for (int64_t block = item * kBlocksPerItem; block < end; ++block) {
      body(params.values + block * Format::kWeights, params.bytes + block * Format::kBytes);
    }
    tally.add(1);
  });
}

// Every product here fits float32's 24 bits, so fusing one with the subtraction changes nothing.
// Subtracting +0, unlike adding it, keeps the sign of a zero.
template <class Format>
void decode(float* __restrict values, const uint8_t* __restrict block) {
  float factor;
  if constexpr (Format::kWideFactor) {
    factor = std::bit_cast<float>(Format::factorBits(block));
  } else {
    factor = fromHalf(Format::factorBits(block));
  }
  // Within 16 weights every format has one scale and one shift, so the inner loop vectorises.
#pragma GCC unroll 16
  for (int start = 0; start < Format::kWeights; start += 16) {
    float depth = 0;
    if constexpr (Format::kHasMinimums) {
      depth = fromHalf(Format::minimumFactorBits(block)) * Format::minimum(block, start);
    }
    const float step = factor * Format::scale(block, start);
    for (int i = start; i < start + 16; ++i) {
      values[i] = step * Format::level(Format::code(block, i)) - depth;
    }
  }
}

// Names the first value that does not fit, whichever thread finds it.
template <class Encoder>
void requireInRange(Pool& pool, const QuantisationParams& params, const Watch& watch) {
  const auto fits = [](float value) {
    return (value >= Encoder::kLowest) & (value <= Encoder::kHighest);
  };
  const int64_t none = params.rows * params.k;
  std::atomic<int64_t> first{none};
  forEachBlock<Encoder>(pool, params, watch, 1, [&](const float* values, uint8_t*) {
    int fitting = 0;
    for (int i = 0; i < Encoder::kWeights; ++i) fitting += fits(values[i]);
    if (fitting == Encoder::kWeights) return;
    const int64_t found =
        std::find_if_not(values, values + Encoder::kWeights, fits) - params.values;
    int64_t known = first;
    while (found < known && !first.compare_exchange_weak(known, found)) continue;
  });
  if (first == none) return;

  char message[256];
  std::snprintf(message, sizeof message,
                "Expected the values of a to be finite and from %.0f to %.0f, the reach of %s's "
                "FP16 factors, but received %.9g (as float32) in row %lld, column %lld.",
                Encoder::kLowest, Encoder::kHighest, Encoder::kName, params.values[first],
                static_cast<long long>(first / params.k), static_cast<long long>(first % params.k));
  throw Error(ErrorCode::Dtype, message);
}

template <class Encoder>
void quantise(Pool& pool, const QuantisationParams& params) {
  const double checked = 1 / (1 + Encoder::kCycles);
  requireInRange<Encoder>(pool, params, params.watch.part(0, checked));
  forEachBlock<Encoder>(pool, params, params.watch.part(checked, 1), Encoder::kCycles,
                        Encoder::encode);
}

}  // namespace

void convertBlocks(Context& context, const QuantisationParams& params) {
  if (!params.quantise) {
    withFormat(params.format, [&]<class Format>() {
      forEachBlock<Format>(context.pool, params, params.watch, 2, decode<Format>);
    });
  } else if (params.format == BlockFormat::Q4_K) {
    quantise<Q4_KEncoder>(context.pool, params);
  } else if (params.format == BlockFormat::Q8_0) {
    quantise<Q8_0Encoder>(context.pool, params);
  } else {
    throw Error(ErrorCode::Dtype, "Expected the format to be Q4_K or Q8_0.");
  }
}

}  // namespace batchlin::cpu
