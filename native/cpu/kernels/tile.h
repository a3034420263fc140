// The register tile that Cholesky and the products share, over packed strips. Part of body.h.
#pragma once

#include "native/cpu/kernels/vector.h"

template <class T, int Vectors>
using Tile = Vector<T>[Isa<T>::kRows][Vectors];

// Where column c of a packed block starts. Its rows are kLanes apart.
template <class T>
BATCHLIN_INLINE T* packedColumn(T* packed, int width, int c) {
  constexpr int W = kLanes<std::remove_const_t<T>>;
  return packed + c / W * W * (width + 1) + c % W;
}

// How many vectors the next tile takes of `columns`. It avoids leaving a single one, whose tile
// would load more than it multiplies.
template <class T>
BATCHLIN_INLINE int vectorsFor(int columns) {
  constexpr int kMost = Isa<T>::kVectors;
  const int vectors = (columns + kLanes<T> - 1) / kLanes<T>;
  return kMost > 2 && vectors == kMost + 1 ? kMost - 1 : std::min(vectors, kMost);
}

// x = -leftᵀ right, over the first `depth` rows of packed columns.
template <class T, int Vectors>
BATCHLIN_INLINE void negatedProduct(const T* left, const T* right, int width, int depth,
                                    Tile<T, Vectors>& x) {
  constexpr int W = kLanes<T>;
  const int64_t strip = int64_t{width + 1} * W;
  BATCHLIN_UNROLL
  for (int r = 0; r < Isa<T>::kRows; ++r) {
    BATCHLIN_UNROLL
    for (int v = 0; v < Vectors; ++v) x[r][v] = Vector<T>{};
  }
  for (const T* end = left + depth * W; left < end; left += W, right += W) {
    Vector<T> row[Vectors];
    BATCHLIN_UNROLL
    for (int v = 0; v < Vectors; ++v) row[v] = load(right + v * strip);
    BATCHLIN_UNROLL
    for (int r = 0; r < Isa<T>::kRows; ++r) {
      const Vector<T> scale = Isa<T>::splat(left[r]);
      BATCHLIN_UNROLL
      for (int v = 0; v < Vectors; ++v) x[r][v] = Isa<T>::subtractProduct(x[r][v], scale, row[v]);
    }
  }
}
