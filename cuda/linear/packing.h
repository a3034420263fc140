// The few ways in which slabs hold weights, and which of them each of GGUF's formats gets.
#pragma once

#include <type_traits>

#include "cuda/linear/routes.h"
#include "native/core/block_decoders.h"

namespace batchlin::cuda {

// What a row has for each group of its weights. The row's factor multiplies all of them.
enum class Scales {
  Bytes,    // An integer, with 128 added.
  Nibbles,  // An integer below its group's minimum, in one byte.
  Halves,   // An FP16.
  // An FP16; the code whose weight lies nearest to zero; and that weight in FP16. The others count
  // from there, so no sum cancels.
  Centred,
};

enum class Minimums {
  None,
  Summed,  // Of groups of 32. One more step multiplies them by each group's sum of x.
  Spread,  // Of groups of 16. Each is the whole left operand of a step of its own.
};

template <int Bits, int Zero, int Group, Scales Kind, Minimums Least = Minimums::None,
          bool Table = false>
struct SlabPacking {
  static constexpr int kBits = Bits, kZero = Zero, kGroup = Group;
  static constexpr Scales kScales = Kind;
  static constexpr Minimums kMinimums = Least;
  // A code picks one of 16 levels, which the slab holds.
  static constexpr bool kHasTable = Table;
};

template <class Format>
constexpr auto packingOf() {
  constexpr int kBits = Format::kBits, kZero = Format::kZero, kGroup = Format::kGroup;
  constexpr bool kSmallBlocks = Format::kWeights < kSlab;
  if constexpr (kBits == 4 && !Format::kHasMinimums) {
    return SlabPacking<4, 0, 32, Scales::Halves, Minimums::None, true>{};
  } else if constexpr (kSmallBlocks) {
    return SlabPacking < kBits, kZero, 32,
           Format::kHasMinimums ? Scales::Centred : Scales::Halves > {};
  } else if constexpr (!Format::kHasMinimums) {
    return SlabPacking<kBits, kZero, kGroup, Scales::Bytes>{};
  } else if constexpr (kGroup == 32) {
    return SlabPacking<kBits, kZero, kGroup, Scales::Bytes, Minimums::Summed>{};
  } else {
    return SlabPacking<kBits, kZero, kGroup, Scales::Nibbles, Minimums::Spread>{};
  }
}

template <class Format>
using PackingOf = decltype(packingOf<Format>());

// Turns a format's packing into a template argument of `use`.
template <class Use>
auto withPacking(BlockFormat format, Use use) {
  return withFormat(format,
                    [&]<class Format>() { return use.template operator()<PackingOf<Format>>(); });
}

}  // namespace batchlin::cuda
