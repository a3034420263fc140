// Packs a panel of a product's factor, laid out as a packed block of pack.h. Part of body.h.
#pragma once

#include "native/cpu/kernels/fetch.h"
#include "native/cpu/kernels/tile.h"

template <class T>
BATCHLIN_INLINE void packColumn(const T* column, int rows, int depth, T* packed) {
  constexpr int W = kLanes<T>;
  int r = 0;
  for (; r + W <= rows; r += W, packed += (depth + 1) * W) store(packed, load(column + r));
  if (r < rows) store(packed, Isa<T>::loadFirst(column + r, rows - r));
}

// Packs `rows` rows of a factor from `top`. The lanes past them are thrown away after the product.
template <class T>
void packPanel(const Factor& factor, int64_t top, int rows, const Step<T>& step, T* packed) {
  constexpr int W = kLanes<T>, kColumnsAhead = 8;
  const int depth = step.depth;
  const View& values = factor.values;
  // Such a panel needs neither conversion nor prefetching.
  const bool ready = step.cached && factor.isPlain(kDtype<T>);
  const T* const first = ready ? static_cast<const T*>(values.at(top, step.from)) : nullptr;

  if (values.rowStride == 1 && values.columnStride != 1 && rows > 1) {
    const Factor columns = factor.transposed();
    const int64_t pitch = values.columnStride;
    alignas(kCacheLine) T spare[kMostPatchColumns];
    for (int l = 0; ready && l < depth; ++l)
      packColumn(first + l * pitch, rows, depth, packed + l * W);
    for (int l = 0; !ready && l < depth; ++l) {
      const int ahead = l + kColumnsAhead < depth ? kColumnsAhead : 0;
      packColumn(fetch(columns, step.from + l, top, rows, spare, ahead), rows, depth,
                 packed + l * W);
    }
    return;
  }
  alignas(kCacheLine) T spare[W][kPanelDepth];
  for (int r = 0; r < rows; r += W) {
    const T* band[W];
    if (ready && values.columnStride == 1) {
      for (int i = 0; i < W; ++i) band[i] = first + std::min(r + i, rows - 1) * values.rowStride;
    } else {
      for (int i = 0; i < W; ++i) {
        const int ahead = r + i + W < rows ? W : 0;
        band[i] =
            r + i < rows ? fetch(factor, top + r + i, step.from, depth, spare[i], ahead) : band[0];
      }
    }
    interleaveRows(band, depth, packedColumn(packed, depth, r));
  }
}
