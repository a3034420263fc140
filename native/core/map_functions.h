// What the generic map does to one element, for host and device code.
#pragma once

#include <cmath>
#include <cstdint>

#include "native/core/strided.h"

namespace batchlin {

// Towards zero, and saturating. NaN gives 0.
BATCHLIN_SHARED inline int32_t toInt32(double value) {
  if (value >= INT32_MAX) return INT32_MAX;
  if (value <= INT32_MIN) return INT32_MIN;
  return value == value ? static_cast<int32_t>(value) : 0;
}

BATCHLIN_SHARED inline uint64_t wideProduct(uint32_t a, uint32_t b) {
#ifdef __CUDA_ARCH__
  // One instruction, where the compiler would take two.
  uint64_t product;
  asm("mul.wide.u32 %0, %1, %2;" : "=l"(product) : "r"(a), "r"(b));
  return product;
#else
  return uint64_t{a} * b;
#endif
}

struct RandomBits {
  uint64_t low, high;
};

// The counter-based generator Philox4x32-10 of Salmon, Moraes, Dror and Shaw.
BATCHLIN_SHARED inline RandomBits philox(uint64_t counter, uint64_t key) {
  uint32_t x0 = static_cast<uint32_t>(counter), x1 = counter >> 32, x2 = 0, x3 = 0;
  uint32_t k0 = static_cast<uint32_t>(key), k1 = key >> 32;
  for (int round = 0; round < 10; ++round) {
    const uint64_t p0 = wideProduct(x0, 0xD2511F53), p1 = wideProduct(x2, 0xCD9E8D57);
    x0 = static_cast<uint32_t>(p1 >> 32) ^ x1 ^ k0;
    x1 = static_cast<uint32_t>(p1);
    x2 = static_cast<uint32_t>(p0 >> 32) ^ x3 ^ k1;
    x3 = static_cast<uint32_t>(p0);
    k0 += 0x9E3779B9;
    k1 += 0xBB67AE85;
  }
  return {uint64_t{x1} << 32 | x0, uint64_t{x3} << 32 | x2};
}

// Box and Muller's transform of two uniform numbers of 53 bits, the first in (0, 1].
BATCHLIN_SHARED inline double normal(uint64_t index, uint64_t seed) {
  constexpr double kTurn = 6.283185307179586;
  const RandomBits bits = philox(index, seed);
  const double radius = std::sqrt(-2 * std::log(((bits.low >> 11) + 1) * 0x1p-53));
  return radius * std::cos((bits.high >> 11) * 0x1p-53 * kTurn);
}

// Seeds are below 2^53, so this bit gives the uniform stream keys of its own.
constexpr uint64_t kUniformKey = uint64_t{1} << 63;

// The top `bits` bits of the uniform stream's number, as an integer.
BATCHLIN_SHARED inline uint64_t uniformBits(uint64_t index, uint64_t seed, int bits) {
  return philox(index, seed | kUniformKey).low >> (64 - bits);
}

BATCHLIN_SHARED inline double uniform(uint64_t index, uint64_t seed, int bits) {
  return static_cast<double>(uniformBits(index, seed, bits) << (53 - bits)) * 0x1p-53;
}

// x / (1 + exp(-z)). Only exp(-|z|) is formed, so nothing overflows.
template <class T>
BATCHLIN_SHARED T logistic(T x, T z) {
  const T small = std::exp(-std::abs(z));
  return (z < 0 ? x * small : x) / (1 + small);
}

template <MapOp Op, class T>
BATCHLIN_SHARED T mapped(T a, [[maybe_unused]] T b, [[maybe_unused]] T c) {
  if constexpr (Op == MapOp::Exp) a = std::exp(a);
  if constexpr (Op == MapOp::Log) a = std::log(a);
  if constexpr (Op == MapOp::Sqrt) a = std::sqrt(a);
  if constexpr (Op == MapOp::Sin) a = std::sin(a);
  if constexpr (Op == MapOp::Cos) a = std::cos(a);
  if constexpr (Op == MapOp::Abs) a = std::abs(a);
  if constexpr (Op == MapOp::Neg) a = -a;
  if constexpr (Op == MapOp::IsFinite) a = std::abs(a) < static_cast<T>(HUGE_VAL) ? 1 : 0;
  if constexpr (Op == MapOp::Tanh) a = std::tanh(a);
  if constexpr (Op == MapOp::Sigmoid) a = logistic<T>(1, a);
  if constexpr (Op == MapOp::Silu) a = logistic(a, a);
  if constexpr (Op == MapOp::Gelu) a = logistic(a, a * (T(kGeluLinear) + T(kGeluCubic) * a * a));
  if constexpr (Op == MapOp::Log1p) a = std::log1p(a);
  if constexpr (Op == MapOp::Expm1) a = std::expm1(a);
  if constexpr (Op == MapOp::Add) a = a + b;
  if constexpr (Op == MapOp::Sub) a = a - b;
  if constexpr (Op == MapOp::Mul) a = a * b;
  if constexpr (Op == MapOp::Div) a = a / b;
  // Unlike fmax and fmin, these two pass a NaN on.
  if constexpr (Op == MapOp::Maximum) a = ((a > b) | (a != a)) ? a : b;
  if constexpr (Op == MapOp::Minimum) a = ((a < b) | (a != a)) ? a : b;
  if constexpr (Op == MapOp::Pow) a = std::pow(a, b);
  if constexpr (Op == MapOp::Greater) a = a > b ? 1 : 0;
  if constexpr (Op == MapOp::AtLeast) a = a >= b ? 1 : 0;
  if constexpr (Op == MapOp::Equal) a = a == b ? 1 : 0;
  if constexpr (Op == MapOp::Unequal) a = a != b ? 1 : 0;
  if constexpr (Op == MapOp::Where) a = a != 0 ? b : c;
  if constexpr (Op == MapOp::Rescale) a = a / b * c;
  if constexpr (Op == MapOp::Keep) a = a <= b ? c : 0;
  if constexpr (Op == MapOp::Weigh) a = std::exp(a - b) / c;
  if constexpr (sizeof(T) == 8) {  // See MapParams::computesInFloat64.
    if constexpr (Op == MapOp::Normal) a = normal(a, b);
    if constexpr (Op == MapOp::Ramp) a = std::fma(a, b, c);
    if constexpr (Op == MapOp::Uniform) a = uniform(a, b, c);
  }
  return a;
}

template <MapOp Op>
struct MapOpTag {
  static constexpr MapOp kOp = Op;
};

// Calls use(MapOpTag<op>()), so that a loop over elements holds no choice of operation.
template <MapOp From = MapOp::Copy, class Use>
BATCHLIN_SHARED void withMapOp(MapOp op, Use use) {
  if (op == From) {
    use(MapOpTag<From>());
  } else if constexpr (From != kLastMapOp) {
    withMapOp<static_cast<MapOp>(static_cast<int>(From) + 1)>(op, use);
  }
}

}  // namespace batchlin
