// Decodes GGUF blocks to float32, a vector of weights at a time. Part of body.h.
//
// A format's `codes` gives Format::code(b, i) for the kLanes weights from i, a multiple of kLanes.
#pragma once

#include "native/cpu/kernels/vector.h"

using Codes = Isa<float>::Integers;

BATCHLIN_INLINE Codes bytesAt(const uint8_t* from) { return Isa<float>::loadBytes(from); }

BATCHLIN_INLINE Codes codes(formats::Q4_K, const uint8_t* b, int i) {
  const Codes pairs = bytesAt(b + 16 + 32 * (i / 64) + i % 32);
  return i / 32 % 2 ? pairs >> 4 : pairs & 15;
}

BATCHLIN_INLINE Codes codes(formats::Q6_K, const uint8_t* b, int i) {
  const Codes pairs = bytesAt(b + 64 * (i / 128) + i % 64);
  const Codes high = bytesAt(b + 128 + 32 * (i / 128) + i % 32);
  const int shift = 2 * (i / 32 % 4) - 4;
  return (i / 64 % 2 ? pairs >> 4 : pairs & 15) |
         ((shift < 0 ? high << -shift : high >> shift) & 48);
}

BATCHLIN_INLINE Codes codes(formats::Q8_0, const uint8_t* b, int i) {
  return bytesAt(b + 2 + i) ^ 128;
}

BATCHLIN_INLINE Codes codes(formats::Q5_0, const uint8_t* b, int i) {
  const Codes pairs = bytesAt(b + 6 + i % 16);
  const Codes own =
      (Codes{} + 1) << (__builtin_convertvector(laneNumbers<float>(), Codes) + i % 16);
  const int high = b[2 + i / 16 * 2] | b[3 + i / 16 * 2] << 8;
  return (i / 16 ? pairs >> 4 : pairs & 15) | (((high & own) == own) & 16);
}

BATCHLIN_INLINE Codes codes(formats::TQ2_0, const uint8_t* b, int i) {
  return bytesAt(b + 32 * (i / 128) + i % 32) >> 2 * (i / 32 % 4) & 3;
}

// `count` is a whole number of blocks.
template <class Format>
void decode(const uint8_t* __restrict b, int count, float* __restrict to) {
  using I = Isa<float>;
  using V = Vector<float>;
  constexpr int kStride = std::min(Format::kGroup, 32);
  for (; count > 0; count -= Format::kWeights, b += Format::kBytes, to += Format::kWeights) {
    const V factor = I::splatHalf(Format::factorBits(b));
    BATCHLIN_UNROLL
    for (int group = 0; group < Format::kWeights; group += kStride) {
      const V scale = factor * I::splat(Format::scale(b, group));
      BATCHLIN_UNROLL
      for (int i = group; i < group + kStride; i += kLanes<float>) {
        V weights = scale * __builtin_convertvector(codes(Format{}, b, i) - Format::kZero, V);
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
