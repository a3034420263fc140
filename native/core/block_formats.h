// GGUF's block formats, for host and device code.
//
// Every one comes to weight(i) = (d * scale(i)) * (code(i) - kZero) - dmin * minimum(i), which in
// float32, as written, gives ggml's bits. `b` is a block's bytes and `i` a weight's place in it.
#pragma once

#include <cstdint>

#include "native/core/shared.h"

namespace batchlin {

enum class BlockFormat { Q4_K, Q6_K, Q8_0, Q5_0, TQ2_0 };

namespace formats {

// `Group` weights share a scale. The FP16 factor d lies at byte `FactorAt`.
template <int Weights, int Bytes, int Bits, int Zero, int Group, int FactorAt>
struct Block {
  static constexpr int kWeights = Weights;
  static constexpr int kBytes = Bytes;
  static constexpr int kBits = Bits;
  static constexpr int kZero = Zero;
  static constexpr int kGroup = Group;
  static constexpr bool kHasMinimums = false;

  BATCHLIN_SHARED static uint16_t factorBits(const uint8_t* b) {
    return b[FactorAt] | b[FactorAt + 1] << 8;
  }
  BATCHLIN_SHARED static int scale(const uint8_t*, int) { return 1; }
};

struct Q4_K : Block<256, 144, 4, 0, 32, 0> {
  static constexpr bool kHasMinimums = true;

  BATCHLIN_SHARED static int code(const uint8_t* b, int i) {
    return b[16 + 32 * (i / 64) + i % 32] >> 4 * (i / 32 % 2) & 15;
  }
  BATCHLIN_SHARED static int scale(const uint8_t* b, int i) {
    const int j = i / 32;
    return j < 4 ? b[4 + j] & 63 : (b[8 + j] & 15) | b[j] >> 6 << 4;
  }
  BATCHLIN_SHARED static int minimum(const uint8_t* b, int i) {
    const int j = i / 32;
    return j < 4 ? b[8 + j] & 63 : b[8 + j] >> 4 | b[4 + j] >> 6 << 4;
  }
  BATCHLIN_SHARED static uint16_t minimumFactorBits(const uint8_t* b) { return b[2] | b[3] << 8; }
};

struct Q6_K : Block<256, 210, 6, 32, 16, 208> {
  BATCHLIN_SHARED static int code(const uint8_t* b, int i) {
    const int low = b[64 * (i / 128) + i % 64] >> 4 * (i / 64 % 2) & 15;
    return low | (b[128 + 32 * (i / 128) + i % 32] >> 2 * (i / 32 % 4) & 3) << 4;
  }
  BATCHLIN_SHARED static int scale(const uint8_t* b, int i) {
    return static_cast<int8_t>(b[192 + i / 16]);
  }
};

struct Q8_0 : Block<32, 34, 8, 128, 32, 0> {
  BATCHLIN_SHARED static int code(const uint8_t* b, int i) { return b[2 + i] ^ 128; }
};

struct Q5_0 : Block<32, 22, 5, 16, 32, 0> {
  BATCHLIN_SHARED static int code(const uint8_t* b, int i) {
    return (b[6 + i % 16] >> 4 * (i / 16) & 15) | (b[2 + i / 8] >> i % 8 & 1) << 4;
  }
};

struct TQ2_0 : Block<256, 66, 2, 1, 256, 64> {
  BATCHLIN_SHARED static int code(const uint8_t* b, int i) {
    return b[32 * (i / 128) + i % 32] >> 2 * (i / 32 % 4) & 3;
  }
};

}  // namespace formats

// Turns a format into a template argument of `use`.
template <class Use>
auto withFormat(BlockFormat format, Use use) {
  switch (format) {
    case BlockFormat::Q6_K:
      return use.template operator()<formats::Q6_K>();
    case BlockFormat::Q8_0:
      return use.template operator()<formats::Q8_0>();
    case BlockFormat::Q5_0:
      return use.template operator()<formats::Q5_0>();
    case BlockFormat::TQ2_0:
      return use.template operator()<formats::TQ2_0>();
    case BlockFormat::Q4_K:
      break;
  }
  return use.template operator()<formats::Q4_K>();
}

}  // namespace batchlin
