// How much work one launch may hold on a card, where work is cut into steps.
#pragma once

#include <algorithm>
#include <cstddef>

#include "native/core/facts.h"

namespace batchlin::cuda {

// The operations of a full step, which is a few milliseconds of an H100.
constexpr double kStepFlops = 1e12;

// The share of a full step for elements of this size. With it, a kernel that reaches an eighth of
// the card's rate at 1 GHz still ends within a time limit of two seconds.
inline double stepScale(const DeviceFacts& card, size_t elementBytes) {
  constexpr double kSeconds = 0.25;
  constexpr double kMultiprocessorFlops = 2 * 128 * 1e9;
  const int slowdown = elementBytes == 8 ? std::max(card.float64Slowdown, 1) : 1;
  return std::min(kSeconds * card.multiprocessors * kMultiprocessorFlops / slowdown / kStepFlops,
                  1.0);
}

}  // namespace batchlin::cuda
