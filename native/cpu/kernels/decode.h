// Decodes GGUF blocks to float32, a vector of weights at a time. Part of body.h.
//
// `codes` gives Format::code(b, i) for the kLanes weights from i, a multiple of kLanes.
#pragma once

#include "native/cpu/kernels/vector.h"

using Codes = Isa<float>::Integers;

BATCHLIN_INLINE Codes bytesAt(const uint8_t* from) { return Isa<float>::loadBytes(from); }

// These three are the functions of the same names in native/core/block_decoders.h.
BATCHLIN_INLINE Codes nibbleOf32(const uint8_t* bytes, int i) {
  const Codes pairs = bytesAt(bytes + i % 16);
  return i / 16 % 2 ? pairs >> 4 : pairs & 15;
}

BATCHLIN_INLINE Codes fifthBitOf32(const uint8_t* bytes, int i) {
  const Codes own =
      (Codes{} + 1) << (__builtin_convertvector(laneNumbers<float>(), Codes) + i % 16);
  const int high = bytes[i / 16 * 2] | bytes[1 + i / 16 * 2] << 8;
  return ((high & own) == own) & 16;
}

// The bits come to lie from place `To` on.
template <int Bits, int To = 0>
BATCHLIN_INLINE Codes bitsOf256(const uint8_t* bytes, int i) {
  constexpr int kRuns = 8 / Bits;
  const Codes all = bytesAt(bytes + i / (32 * kRuns) * 32 + i % 32);
  const int shift = Bits * (i / 32 % kRuns) - To;
  if (To == 0 && shift + Bits == 8) return all >> shift;
  return (shift < 0 ? all << -shift : all >> shift) & ((1 << Bits) - 1) << To;
}

template <class Format>
BATCHLIN_INLINE Codes codes(const uint8_t* b, int i) {
  switch (Format::kFormat) {
    case BlockFormat::Q2_K:
      return bitsOf256<2>(b + 16, i);
    case BlockFormat::Q3_K:
      return bitsOf256<2>(b + 32, i) | bitsOf256<1, 2>(b, i);
    case BlockFormat::Q4_K:
      return bitsOf256<4>(b + 16, i);
    case BlockFormat::Q5_K:
      return bitsOf256<4>(b + 48, i) | bitsOf256<1, 4>(b + 16, i);
    case BlockFormat::Q6_K: {
      const Codes pairs = bytesAt(b + 64 * (i / 128) + i % 64);
      return (i / 64 % 2 ? pairs >> 4 : pairs & 15) | bitsOf256<2, 4>(b + 128, i);
    }
    case BlockFormat::Q4_0:
    case BlockFormat::IQ4_NL:
      return nibbleOf32(b + 2, i);
    case BlockFormat::Q4_1:
      return nibbleOf32(b + 4, i);
    case BlockFormat::Q5_0:
      return nibbleOf32(b + 6, i) | fifthBitOf32(b + 2, i);
    case BlockFormat::Q5_1:
      return nibbleOf32(b + 8, i) | fifthBitOf32(b + 4, i);
    case BlockFormat::Q8_0:
      return bytesAt(b + 2 + i) ^ 128;
    case BlockFormat::TQ2_0:
      return bitsOf256<2>(b, i);
    case BlockFormat::IQ4_XS:
      return nibbleOf32(b + 8 + i / 32 * 16, i);
    case BlockFormat::MXFP4:
      return nibbleOf32(b + 1, i);
  }
  __builtin_unreachable();
}

template <class Format>
BATCHLIN_INLINE Vector<float> levelsOf(Codes codes) {
  if constexpr (Format::kHasTable) {
    static constexpr auto kTable = [] {
      std::array<float, 16> table{};
      for (int code = 0; code < 16; ++code) table[code] = Format::level(code);
      return table;
    }();
    return Isa<float>::lookUp(kTable.data(), codes);
  } else {
    return __builtin_convertvector(codes - Format::kZero, Vector<float>);
  }
}

// `count` is a whole number of blocks.
template <class Format>
void decode(const uint8_t* __restrict b, int count, float* __restrict to) {
  using I = Isa<float>;
  using V = Vector<float>;
  constexpr int kStride = std::min(Format::kGroup, 32);
  for (; count > 0; count -= Format::kWeights, b += Format::kBytes, to += Format::kWeights) {
    V factor;
    if constexpr (Format::kWideFactor) {
      factor = I::splat(__builtin_bit_cast(float, Format::factorBits(b)));
    } else {
      factor = I::splatHalf(Format::factorBits(b));
    }
    BATCHLIN_UNROLL
    for (int group = 0; group < Format::kWeights; group += kStride) {
      const V scale = factor * I::splat(Format::scale(b, group));
      BATCHLIN_UNROLL
      for (int i = group; i < group + kStride; i += kLanes<float>) {
        V weights = scale * levelsOf<Format>(codes<Format>(b, i));
        if constexpr (Format::kHasMinimums) {
          // Both products are exact, so it does not matter which the compiler fuses.
          weights -=
              I::splatHalf(Format::minimumFactorBits(b)) * I::splat(Format::minimum(b, group));
        }
        store(to + i, weights);
      }
    }
  }
}
