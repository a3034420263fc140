// Cuts the rows of activations into steps, on a card with a time limit.
#pragma once

#include <algorithm>
#include <cstddef>

#include "cuda/common/geometry.h"
#include "cuda/runtime/checkpoint.h"
#include "native/core/product.h"

namespace batchlin::cuda {

// The most rows of a step, in whole tiles.
inline int64_t stepRows(const Context& context, double flopsEach) {
  if (!context.facts.timeLimit) return INT64_MAX;
  const double tiles = stepFlops(context, sizeof(float)) / (kTile * (flopsEach + 1));
  return std::max<int64_t>(tiles, 1) * kTile;
}

inline void skipRows(Matrices& matrix, int64_t rows) {
  if (!matrix.data) return;
  const int64_t rowBytes = matrix.rowStride * static_cast<int64_t>(sizeOf(matrix.dtype));
  matrix.data = static_cast<const std::byte*>(matrix.data) + rows * rowBytes;
}

}  // namespace batchlin::cuda
