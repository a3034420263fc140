// The least pivot that each precision can tell from its own rounding.
#pragma once

#include "native/core/params.h"

namespace batchlin::cuda {

// For a diagonal scaled into (2^26, 2^28]. A matrix with a pivot at or below this is factored again
// at a higher precision.
constexpr float pivotFloor(Precision precision) {
  return precision == Precision::Full ? 0 : precision == Precision::Float16 ? 0x1p18f : 0x1p21f;
}

}  // namespace batchlin::cuda
