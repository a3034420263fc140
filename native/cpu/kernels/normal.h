// The standard normal stream of native/core/map_functions.h, with a counter in each lane.
//
// The three stages are loops of their own: each is one long chain, and only short loop bodies let
// the processor overlap the chains of several vectors. Part of body.h.
#pragma once

#include "native/cpu/kernels/elementary.h"

// The top 53 bits of two words, over 2^53. As everywhere here, a word is the low half of a lane,
// whose high half may hold anything.
BATCHLIN_INLINE Vector<double> fractionOf(Bits<double> high, Bits<double> low) {
  constexpr uint64_t kWord = 0xffffffff;
  return fromInteger<double>(high & kWord) * 0x1p-32 +
         fromInteger<double>((low & kWord) >> 11) * 0x1p-53;
}

// Philox4x32-10, for this many vectors of consecutive counters.
constexpr int kPhiloxVectors = 2;

BATCHLIN_INLINE void drawUniforms(Bits<double> counters, uint64_t seed, double* u, double* v) {
  using I = Isa<double>;
  constexpr int W = kLanes<double>;
  Bits<double> x[kPhiloxVectors][4] = {};
  BATCHLIN_UNROLL
  for (int i = 0; i < kPhiloxVectors; ++i) {
    x[i][0] = counters + static_cast<uint64_t>(i * W);
    x[i][1] = x[i][0] >> 32;
  }
  BATCHLIN_UNROLL
  for (uint64_t round = 0; round < 10; ++round) {
    const uint64_t key0 = seed + round * 0x9E3779B9, key1 = (seed >> 32) + round * 0xBB67AE85;
    BATCHLIN_UNROLL
    for (int i = 0; i < kPhiloxVectors; ++i) {
      const Bits<double> p0 = I::multiplyWords(x[i][0], 0xD2511F53);
      const Bits<double> p1 = I::multiplyWords(x[i][2], 0xCD9E8D57);
      x[i][0] = (p1 >> 32) ^ (x[i][1] ^ key0);
      x[i][1] = p1;
      x[i][2] = (p0 >> 32) ^ (x[i][3] ^ key1);
      x[i][3] = p0;
    }
  }
  BATCHLIN_UNROLL
  for (int i = 0; i < kPhiloxVectors; ++i) {
    store(u + i * W, fractionOf(x[i][1], x[i][0]) + 0x1p-53);
    store(v + i * W, fractionOf(x[i][3], x[i][2]));
  }
}

void drawNormals(uint64_t first, uint64_t seed, int count, double* out) {
  using I = Isa<double>;
  constexpr int W = kLanes<double>;
  constexpr double kPi = std::numbers::pi, kRestOfPi = 0x1.1a62633145c07p-53;
  alignas(kCacheLine) double u[kBatch], v[kBatch];
  Bits<double> counters;
  for (int lane = 0; lane < W; ++lane) counters[lane] = first + lane;
  for (int i = 0; i < count; i += kPhiloxVectors * W) {
    drawUniforms(counters + static_cast<uint64_t>(i), seed, u + i, v + i);
  }
  for (int i = 0; i < count; i += W) {
    if (i % (kCacheLine / sizeof(double)) == 0) __builtin_prefetch(out + i);
    // Stored, so that the angle is rounded and no compiler fuses it with what follows.
    store(v + i, load(v + i) * (2 * kPi));
    store(u + i, -2 * logarithmOfNormal<double>(load(u + i), Vector<double>{}));
  }
  for (int i = 0; i < count; i += W) {
    // The cosine is the sine of the way to its nearer zero, which takes two parts to be exact.
    const Vector<double> angle = load(v + i);
    const Vector<double> way =
        angle < kPi ? (kPi / 2 - angle) + kRestOfPi / 2 : (angle - 3 * kPi / 2) - 3 * kRestOfPi / 2;
    store(out + i, I::sqrt(load(u + i)) * sine(way), count - i);
  }
}
