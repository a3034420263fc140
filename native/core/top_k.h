// The parameters of topK, and the order in which both back ends rank elements. As in params.h,
// extents have been checked by the binding.
#pragma once

#include <cstdint>

#include "native/core/shared.h"
#include "native/core/strided.h"

namespace batchlin {

struct TopKParams {
  int64_t rows = 1, width = 1, k = 1;  // 1 <= k <= width <= 2^31.
  Element type = Element::Float32;
  bool largest = true;         // Otherwise the order of the keys is reversed.
  const void* x = nullptr;     // [rows][width]
  void* values = nullptr;      // [rows][k]
  int32_t* indices = nullptr;  // [rows][k]
  Watch watch;
};

// An element's standing in its row. No two of a row are equal, so every way of sorting them gives
// the same result. Key is uint64_t for float64, and otherwise uint32_t. All zeros ranks last.
template <class Key>
struct alignas(2 * sizeof(Key)) Ranked {
  Key key;
  Key tie;  // The complement of the index.

  BATCHLIN_SHARED bool operator>(const Ranked& other) const {
    return (key > other.key) | ((key == other.key) & (tie > other.tie));
  }
};

// Rises with the float that has these bits. All NaNs are equal and greatest, and -0 is +0.
template <class Bits>
BATCHLIN_SHARED Bits floatKey(Bits bits, Bits infinity) {
  constexpr Bits kSign = Bits{1} << (8 * sizeof(Bits) - 1);
  const Bits magnitude = bits & (kSign - 1);
  if (magnitude > infinity) return kSign + infinity + 1;
  return bits & kSign ? kSign - magnitude : kSign + magnitude;
}

template <class Key>
BATCHLIN_SHARED Ranked<Key> rankedAt(const TopKParams& params, int64_t row, int64_t index) {
  const int64_t at = row * params.width + index;
  const Key tie = ~static_cast<Key>(index);
  const Key flip = params.largest ? 0 : ~Key{0};
  const Key* const words = static_cast<const Key*>(params.x);
  if constexpr (sizeof(Key) == 8) {
    return {floatKey<Key>(words[at], 0x7ff0000000000000) ^ flip, tie};
  } else {
    if (params.type == Element::Float32) return {floatKey<Key>(words[at], 0x7f800000) ^ flip, tie};
    if (params.type == Element::Int32) return {words[at] ^ 0x80000000 ^ flip, tie};
    return {floatKey<uint16_t>(static_cast<const uint16_t*>(params.x)[at], 0x7c00) ^ flip, tie};
  }
}

// The value is copied from x, as a key does not keep the sign of a zero.
template <class Key>
BATCHLIN_SHARED void storeWinner(const TopKParams& params, int64_t row, int64_t place,
                                 Ranked<Key> winner) {
  const int32_t index = static_cast<int32_t>(~winner.tie);
  const int64_t from = row * params.width + index, to = row * params.k + place;
  params.indices[to] = index;
  if (params.type == Element::Float16) {
    static_cast<uint16_t*>(params.values)[to] = static_cast<const uint16_t*>(params.x)[from];
  } else {
    static_cast<Key*>(params.values)[to] = static_cast<const Key*>(params.x)[from];
  }
}

}  // namespace batchlin
