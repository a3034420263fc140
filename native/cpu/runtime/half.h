// IEEE float16, held as its bits, to and from float32.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace batchlin::cpu {

constexpr uint32_t kExponentGap = (127 - 15) << 23;

inline float fromHalf(uint16_t half) {
  const uint32_t rest = half & 0x7fff;
  const uint32_t moved = (rest << 13) + (rest >= 0x7c00 ? 2 * kExponentGap : kExponentGap);
  const uint32_t size = rest < 0x400 ? std::bit_cast<uint32_t>(rest * 0x1p-24f) : moved;
  return std::bit_cast<float>(size | (half & 0x8000u) << 16);
}

// Rounds to nearest, ties to even.
inline uint16_t toHalf(float value) {
  const float size = std::abs(value);
  const uint32_t bits = std::bit_cast<uint32_t>(size), sign = std::signbit(value) ? 0x8000 : 0;
  if (!(size < 0x1p16f)) return sign | (std::isnan(value) ? 0x7e00 : 0x7c00);
  // The last place of 0.5 is that of a subnormal float16, so the addition does the rounding.
  if (size < 0x1p-14f) return sign | (std::bit_cast<uint32_t>(size + 0.5f) & 0x7ff);
  return sign | (bits - kExponentGap + 0xfff + (bits >> 13 & 1)) >> 13;
}

}  // namespace batchlin::cpu
