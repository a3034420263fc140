// Fills a dense tensor with the standard normal stream that normal() in map_functions.h defines.
//
// Every element takes a whole call of Philox, so this is bound by instructions. The transform is
// cut to the result's type: it is within a few units of rounding at magnitude 1, and only float64
// uses FP64.
#include "cuda/common/launch.cuh"
#include "cuda/common/ptx.cuh"
#include "cuda/strided/elements.cuh"
#include "cuda/strided/indexing.cuh"
#include "cuda/strided/instructions.cuh"
#include "cuda/strided/polynomial.cuh"
#include "cuda/strided/routes.h"

namespace batchlin::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kAtOnce = 8;      // Elements that share the cost of fetching the constants.
constexpr int kMostRounds = 4;  // Of that many, for a thread.
constexpr int kBlocksPerMultiprocessor = 32;
// A launch stays within one such stretch of counters, so that their high word is a constant.
constexpr uint64_t kStretch = uint64_t{1} << 30;

// The high word of u is enough for float32, unless it is within this of either end.
constexpr uint32_t kEdge = 1 << 18;

__device__ uint32_t highWord(uint64_t bits) { return bits >> 32; }

// philox() for the counters of one launch, which share their high word. Its wide products take most
// of the time, so the first comes from the caller, who steps it by additions.
class Generator {
 public:
  static constexpr uint32_t kFirstFactor = 0xD2511F53, kSecondFactor = 0xCD9E8D57;

  Generator(uint32_t high, uint64_t seed) {
    for (uint32_t round = 0; round < kRounds; ++round) {
      keys_[round][0] = static_cast<uint32_t>(seed) + round * 0x9E3779B9;
      keys_[round][1] = static_cast<uint32_t>(seed >> 32) + round * 0xBB67AE85;
    }
    keys_[0][0] ^= high;
  }

  // `product` is kFirstFactor times the counter's low word.
  __device__ RandomBits operator()(uint64_t product) const {
    uint32_t x0 = keys_[0][0], x1 = 0, x2 = highWord(product) ^ keys_[0][1];
    uint32_t x3 = static_cast<uint32_t>(product);
#pragma unroll
    for (int round = 1; round < kRounds; ++round) {
      const uint64_t p0 = wideProduct(x0, kFirstFactor), p1 = wideProduct(x2, kSecondFactor);
      x0 = highWord(p1) ^ x1 ^ keys_[round][0];
      x1 = static_cast<uint32_t>(p1);
      x2 = highWord(p0) ^ x3 ^ keys_[round][1];
      x3 = static_cast<uint32_t>(p0);
    }
    return {uint64_t{x1} << 32 | x0, uint64_t{x3} << 32 | x2};
  }

 private:
  static constexpr int kRounds = 10;
  uint32_t keys_[kRounds][2];
};

// log2(1 + s) for s from -1/8 to 0, where the rough logarithm is not enough. A minimax fit.
__device__ float log2NearOne(float s) {
  return s * polynomial(s, 1.44269173f, -0.721691681f, 0.471308494f, -0.457146122f);
}

// The element, given log2(u).
template <class Stored>
__device__ float fromLog2(float log2u, RandomBits bits) {
  const float v = static_cast<float>(static_cast<int32_t>(highWord(bits.high)));
  if constexpr (sizeof(Stored) == 2) {
    return roughRoot(fabsf(log2u) * 1.38629436f) * roughCos(v * (6.28318531f * 0x1p-32f));
  } else {
    // The cosine is sin(t pi / 2), with t from -1 to 1. This minimax fit includes sqrt(2 ln 2).
    const float t = fmaf(fabsf(v), -0x1p-30f, 1);
    return roughRoot(fabsf(log2u)) * t *
           polynomial(t * t, 1.84947133f, -0.760564207f, 0.0938277186f, -0.00550339988f,
                      0.000178587823f);
  }
}

// From the high words alone, which spares part of Philox's last round.
template <class Stored>
__device__ Arithmetic<Stored> transform(RandomBits bits) {
  const uint32_t top = highWord(bits.low);
  float log2u = roughLog2(fmaf(static_cast<float>(top), 0x1p-32f, 0x1p-33f));
  if constexpr (sizeof(Stored) == 4) {
    // With its top bit as a sign, u is u - 1.
    const float s = fmaf(static_cast<float>(static_cast<int32_t>(top)), 0x1p-32f, 0x1p-33f);
    const float nearOne = log2NearOne(s);
    log2u = top >= 0xe0000000 ? nearOne : log2u;
  }
  return fromLog2<Stored>(log2u, bits);
}

// Below 2 * kEdge for the one element in 8192 that needs transformAtEdge.
__device__ uint32_t edgeKeyOf(RandomBits bits) { return highWord(bits.low) + kEdge; }

template <class Stored>
__device__ __noinline__ float transformAtEdge(uint64_t counter, uint64_t seed) {
  const RandomBits bits = philox(counter, seed);
  const int32_t top = static_cast<int32_t>(highWord(bits.low));
  const float rest = static_cast<float>(static_cast<uint32_t>(bits.low) | 0x7ff);
  const float s = fmaf(rest, 0x1p-32f, static_cast<float>(top)) * 0x1p-32f;
  return fromLog2<Stored>(top < 0 ? log2NearOne(s) : roughLog2(s), bits);
}

// -2 ln(n / 2^53), for n from 1 to 2^53.
__device__ double squaredRadius(double n) {
  // n is 2^exponent * m, with m within a factor of sqrt(2) of 1.
  const int exponent = (__double2hiint(n) - 0x3fe6a09f) >> 20;
  const double m = __hiloint2double(__double2hiint(n) - (exponent << 20), __double2loint(n));
  const double rough = roughInverse(m + 1), miss = fma(-rough, m + 1, 1);
  const double estimate = (m - 1) * rough, s = fma(estimate, fma(miss, miss, miss), estimate);
  // ln m is 2 atanh(s). This and the sine are fitted at Chebyshev nodes.
  const double series = polynomial(s * s, -4., -1.333333333333334, -0.799999999997989,
                                   -0.5714285725200285, -0.4444442226112145, -0.3636577886751503,
                                   -0.30663422693346015, -0.29233152843288474);
  return fma(s, series, (53 - exponent) * 1.3862943611198906);
}

// For x that is 0 or far from the ends of float64's range.
__device__ double rootOf(double x) {
  const double inverse = roughInverseRoot(x + 0x1p-200), rough = x * inverse;
  const double miss = fma(-rough, inverse, 1);
  return fma(rough * miss, fma(miss, 0.375, 0.5), rough);
}

// For an angle from 0 to 2 pi, as the sine of its distance from the nearer zero.
__device__ double cosineOf(double angle, bool pastHalf) {
  const double x = pastHalf ? (angle - 4.71238898038469) - 1.8369701987210297e-16
                            : (1.5707963267948966 - angle) + 6.123233995736766e-17;
  const double series =
      polynomial(x * x, -0.16666666666666666, 0.008333333333333316, -0.00019841269841254971,
                 2.7557319219162273e-06, -2.5052107616873647e-08, 1.6058977304519656e-10,
                 -7.643970043159376e-13, 2.7314416044511683e-15);
  return fma(x * (x * x), series, x);
}

template <>
__device__ double transform<double>(RandomBits bits) {
  const double radius = rootOf(squaredRadius(static_cast<double>((bits.low >> 11) + 1)));
  // Rounded as the CPU rounds it, and so not fused with what follows.
  const double angle = __dmul_rn(static_cast<double>(bits.high >> 11), 0x1p-53 * 6.283185307179586);
  return radius * cosineOf(angle, bits.high >> 63);
}

template <class Stored>
__global__ void __launch_bounds__(kThreads)
    normalKernel(Stored* out, int count, int rounds, uint32_t low, uint32_t high, uint64_t seed,
                 const __grid_constant__ Generator generator) {
  awaitEarlierKernels();
  constexpr int kChunk = kPerChunk<Stored>, kPerRound = kThreads * kAtOnce;
  // A thread's chunks are a block's width apart.
  const auto placeOf = [](int i) { return i / kChunk * kThreads * kChunk + i % kChunk; };
  int first = blockIdx.x * rounds * kPerRound + threadIdx.x * kChunk - placeInChunk(out);
  const int end = min(count, first + rounds * kPerRound);
#pragma unroll 1
  for (; first < end; first += kPerRound) {
    const auto counterOf = [&](int i) { return uint64_t{high} << 32 | (low + first + placeOf(i)); };
    Arithmetic<Stored> values[kAtOnce];
    uint32_t keys[kAtOnce], leastKey = UINT32_MAX;
    const uint64_t product = static_cast<uint64_t>(int64_t{low} + first) * Generator::kFirstFactor;
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const RandomBits bits = generator(product + uint64_t{Generator::kFirstFactor} * placeOf(i));
      values[i] = transform<Stored>(bits);
      keys[i] = edgeKeyOf(bits);
      leastKey = min(leastKey, keys[i]);
    }
    if (sizeof(Stored) < 8 && leastKey < 2 * kEdge) {
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (keys[i] < 2 * kEdge) values[i] = transformAtEdge<Stored>(counterOf(i), seed);
      }
    }
    if (first >= 0 && first + placeOf(kAtOnce - 1) < count) {
#pragma unroll
      for (int i = 0; i < kAtOnce; i += kChunk) storeChunk(out + first + placeOf(i), values + i);
      continue;
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int at = first + placeOf(i);
      if (at >= 0 && at < count) out[at] = convert<Stored>(values[i]);
    }
  }
}

}  // namespace

void fillNormal(const Context& context, const MapParams& params) {
  const Strided &counter = params.inputs[0], &seed = params.inputs[1];
  requireStreamInOrder(params);
  withFloatType(params.out.type, [&]<class Stored>() {
    for (int64_t done = 0, count; done < params.axes.count; done += count) {
      const uint64_t start = static_cast<uint64_t>(counter.constant) + done;
      count = std::min<int64_t>(params.axes.count - done, kStretch - start % kStretch);
      Stored* const out = static_cast<Stored*>(params.out.data) + done;
      const int64_t all = partsOf(placeInChunk(out) + count, kThreads * kAtOnce);
      const int rounds = std::clamp<int64_t>(
          all / (context.facts.multiprocessors * kBlocksPerMultiprocessor), 1, kMostRounds);
      const auto key = static_cast<uint64_t>(seed.constant);
      const auto low = static_cast<uint32_t>(start), high = static_cast<uint32_t>(start >> 32);
      launch<normalKernel<Stored>>(context, {partsOf(all, rounds), kThreads}, out,
                                   static_cast<int>(count), rounds, low, high, key,
                                   Generator(high, key));
    }
  });
}

}  // namespace batchlin::cuda
