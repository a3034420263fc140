// What the bytes of GGUF's blocks mean, for host and device code.
//
// Every format comes to weight(i) = (d * scale(i)) * level(code(i)) - dmin * minimum(i), which in
// float32, as written, gives ggml's bits. `b` is a block's bytes and `i` a weight's place in it.
#pragma once

#include <cstdint>
#include <tuple>

#include "native/core/block_formats.h"
#include "native/core/shared.h"

namespace batchlin {
namespace formats {

// `Group` weights share a scale. The FP16 factor d lies at byte `FactorAt`.
template <BlockFormat Format, int Bits, int Zero, int Group, int FactorAt>
struct Block {
  static constexpr BlockFormat kFormat = Format;
  static constexpr int kWeights = blockSizeOf(Format).weights;
  static constexpr int kBytes = blockSizeOf(Format).bytes;
  static constexpr int kBits = Bits;
  static constexpr int kZero = Zero;
  static constexpr int kGroup = Group;
  static constexpr bool kHasMinimums = false;
  // Its 16 levels are not evenly spaced.
  static constexpr bool kHasTable = false;
  // factorBits() are those of a float32.
  static constexpr bool kWideFactor = false;

  BATCHLIN_SHARED static uint16_t factorBits(const uint8_t* b) {
    return b[FactorAt] | b[FactorAt + 1] << 8;
  }
  // Where there is a dmin, it follows d.
  BATCHLIN_SHARED static uint16_t minimumFactorBits(const uint8_t* b) { return factorBits(b + 2); }
  BATCHLIN_SHARED static int scale(const uint8_t*, int) { return 1; }
  BATCHLIN_SHARED static constexpr int level(int code) { return code - Zero; }
};

// Of 32 codes in 16 bytes, the low nibbles come first.
BATCHLIN_SHARED inline int nibbleOf32(const uint8_t* bytes, int i) {
  return bytes[i % 16] >> 4 * (i / 16 % 2) & 15;
}
BATCHLIN_SHARED inline int fifthBitOf32(const uint8_t* bytes, int i) {
  return (bytes[i / 8] >> i % 8 & 1) << 4;
}

// Of 256 codes, each run of 32 takes the same bits of 32 bytes.
template <int Bits>
BATCHLIN_SHARED inline int bitsOf256(const uint8_t* bytes, int i) {
  constexpr int kRuns = 8 / Bits;
  return bytes[i / (32 * kRuns) * 32 + i % 32] >> Bits * (i / 32 % kRuns) & ((1 << Bits) - 1);
}

// Eight scales and eight minimums of six bits, in 12 bytes.
template <BlockFormat Format, int Bits>
struct WithSixBitScales : Block<Format, Bits, 0, 32, 0> {
  static constexpr bool kHasMinimums = true;

  BATCHLIN_SHARED static int scale(const uint8_t* b, int i) {
    const int j = i / 32;
    return j < 4 ? b[4 + j] & 63 : (b[8 + j] & 15) | b[j] >> 6 << 4;
  }
  BATCHLIN_SHARED static int minimum(const uint8_t* b, int i) {
    const int j = i / 32;
    return j < 4 ? b[8 + j] & 63 : b[8 + j] >> 4 | b[4 + j] >> 6 << 4;
  }
};

// The second factor is added as it is.
template <BlockFormat Format, int Bits>
struct WithOffset : Block<Format, Bits, 0, 32, 0> {
  static constexpr bool kHasMinimums = true;

  BATCHLIN_SHARED static int minimum(const uint8_t*, int) { return -1; }
};

template <BlockFormat Format>
struct WithUnevenLevels : Block<Format, 4, 0, 32, 0> {
  static constexpr bool kHasTable = true;

  BATCHLIN_SHARED static constexpr int level(int code) {
    constexpr int8_t kLevels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                  1,    13,   25,  38,  53,  69,  89,  113};
    return kLevels[code];
  }
};

struct Q2_K : Block<BlockFormat::Q2_K, 2, 0, 16, 80> {
  static constexpr bool kHasMinimums = true;

  BATCHLIN_SHARED static int code(const uint8_t* b, int i) { return bitsOf256<2>(b + 16, i); }
  BATCHLIN_SHARED static int scale(const uint8_t* b, int i) { return b[i / 16] & 15; }
  BATCHLIN_SHARED static int minimum(const uint8_t* b, int i) { return b[i / 16] >> 4; }
};

struct Q3_K : Block<BlockFormat::Q3_K, 3, 4, 16, 108> {
  BATCHLIN_SHARED static int code(const uint8_t* b, int i) {
    return bitsOf256<2>(b + 32, i) | bitsOf256<1>(b, i) << 2;
  }
  BATCHLIN_SHARED static int scale(const uint8_t* b, int i) {
    const int j = i / 16;
    return ((b[96 + j % 8] >> 4 * (j / 8) & 15) | (b[104 + j % 4] >> 2 * (j / 4) & 3) << 4) - 32;
  }
};

struct Q4_K : WithSixBitScales<BlockFormat::Q4_K, 4> {
  BATCHLIN_SHARED static int code(const uint8_t* b, int i) { return bitsOf256<4>(b + 16, i); }
};

struct Q5_K : WithSixBitScales<BlockFormat::Q5_K, 5> {
  BATCHLIN_SHARED static int code(const uint8_t* b, int i) {
    return bitsOf256<4>(b + 48, i) | bitsOf256<1>(b + 16, i) << 4;
  }
};

struct Q6_K : Block<BlockFormat::Q6_K, 6, 32, 16, 208> {
  BATCHLIN_SHARED static int code(const uint8_t* b, int i) {
    const int low = b[64 * (i / 128) + i % 64] >> 4 * (i / 64 % 2) & 15;
    return low | bitsOf256<2>(b + 128, i) << 4;
  }
  BATCHLIN_SHARED static int scale(const uint8_t* b, int i) {
    return static_cast<int8_t>(b[192 + i / 16]);
  }
};

struct Q4_0 : Block<BlockFormat::Q4_0, 4, 8, 32, 0> {
  BATCHLIN_SHARED static int code(const uint8_t* b, int i) { return nibbleOf32(b + 2, i); }
};

struct Q4_1 : WithOffset<BlockFormat::Q4_1, 4> {
  BATCHLIN_SHARED static int code(const uint8_t* b, int i) { return nibbleOf32(b + 4, i); }
};

struct Q5_0 : Block<BlockFormat::Q5_0, 5, 16, 32, 0> {
  BATCHLIN_SHARED static int code(const uint8_t* b, int i) {
    return nibbleOf32(b + 6, i) | fifthBitOf32(b + 2, i);
  }
};

struct Q5_1 : WithOffset<BlockFormat::Q5_1, 5> {
  BATCHLIN_SHARED static int code(const uint8_t* b, int i) {
    return nibbleOf32(b + 8, i) | fifthBitOf32(b + 4, i);
  }
};

struct Q8_0 : Block<BlockFormat::Q8_0, 8, 128, 32, 0> {
  BATCHLIN_SHARED static int code(const uint8_t* b, int i) { return b[2 + i] ^ 128; }
};

struct TQ2_0 : Block<BlockFormat::TQ2_0, 2, 1, 256, 64> {
  BATCHLIN_SHARED static int code(const uint8_t* b, int i) { return bitsOf256<2>(b, i); }
};

struct IQ4_NL : WithUnevenLevels<BlockFormat::IQ4_NL> {
  BATCHLIN_SHARED static int code(const uint8_t* b, int i) { return nibbleOf32(b + 2, i); }
};

struct IQ4_XS : WithUnevenLevels<BlockFormat::IQ4_XS> {
  BATCHLIN_SHARED static int code(const uint8_t* b, int i) {
    return nibbleOf32(b + 8 + i / 32 * 16, i);
  }
  BATCHLIN_SHARED static int scale(const uint8_t* b, int i) {
    const int j = i / 32;
    return ((b[4 + j / 2] >> 4 * (j % 2) & 15) | (b[2 + j / 4] >> 2 * (j % 4) & 3) << 4) - 32;
  }
};

// A code is a float of four bits. Its level is twice that, and d is 2^(b[0] - 128).
struct MXFP4 : Block<BlockFormat::MXFP4, 4, 0, 32, 0> {
  static constexpr bool kHasTable = true;
  static constexpr bool kWideFactor = true;

  BATCHLIN_SHARED static uint32_t factorBits(const uint8_t* b) {
    return b[0] < 2 ? 1u << (21 + b[0]) : (b[0] - 1u) << 23;
  }
  BATCHLIN_SHARED static int code(const uint8_t* b, int i) { return nibbleOf32(b + 1, i); }
  BATCHLIN_SHARED static constexpr int level(int code) {
    constexpr int8_t kLevels[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
    return kLevels[code];
  }
};

using All = std::tuple<Q4_K, Q6_K, Q8_0, Q5_0, TQ2_0, Q5_K, Q3_K, Q2_K, Q4_0, Q4_1, Q5_1, IQ4_NL,
                       IQ4_XS, MXFP4>;

}  // namespace formats

// Turns a format into a template argument of `use`.
template <int From = 0, class Use>
auto withFormat(BlockFormat format, Use use) {
  using Format = std::tuple_element_t<From, formats::All>;
  static_assert(Format::kFormat == static_cast<BlockFormat>(From));
  if constexpr (Format::kFormat != kLastBlockFormat) {
    if (format != Format::kFormat) return withFormat<From + 1>(format, use);
  }
  return use.template operator()<Format>();
}

}  // namespace batchlin
