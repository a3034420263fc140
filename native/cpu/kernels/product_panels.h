// One step of a blocked product, on packed panels and the register tile. Part of body.h.
//
// A panel is laid out as a packed block of pack.h, `depth` rows deep. Products are summed from zero
// in runs of about the root of k, runs into the step's total, and that into the patch, so no
// element passes through much more than twice that root of roundings.
#pragma once

#include "native/cpu/kernels/fetch.h"
#include "native/cpu/kernels/tile.h"

// Packs `rows` rows of a factor from `top`. The lanes past them are thrown away after the product.
template <class T>
void packPanel(const Factor& factor, int64_t top, int rows, int64_t from, int depth, T* packed) {
  constexpr int W = kLanes<T>, kColumnsAhead = 8;
  if (factor.values.rowStride == 1 && factor.values.columnStride != 1 && rows > 1) {
    const Factor columns = factor.transposed();
    alignas(kCacheLine) T spare[kMostPatchColumns];
    for (int l = 0; l < depth; ++l) {
      const T* column =
          fetch(columns, from + l, top, rows, spare, l + kColumnsAhead < depth ? kColumnsAhead : 0);
      for (int r = 0; r < rows; r += W)
        store(packedColumn(packed, depth, r) + l * W, load(column + r, rows - r));
    }
    return;
  }
  alignas(kCacheLine) T spare[W][kPanelDepth];
  for (int r = 0; r < rows; r += W) {
    const T* band[W];
    for (int i = 0; i < W; ++i) {
      band[i] = r + i < rows
                    ? fetch(factor, top + r + i, from, depth, spare[i], r + i + W < rows ? W : 0)
                    : band[0];
    }
    interleaveRows(band, depth, packedColumn(packed, depth, r));
  }
}

// sums += leftᵀ right, on the first `rows` of a tile that is `vectors` wide.
template <class T, int Vectors = Isa<T>::kVectors>
[[gnu::noinline]] void addTile(const T* left, const T* right, int depth, int run, T* sums,
                               int pitch, int rows, int vectors) {
  constexpr int W = kLanes<T>, kRows = Isa<T>::kRows;
  if constexpr (Vectors > 1) {
    if (vectors < Vectors)
      return addTile<T, Vectors - 1>(left, right, depth, run, sums, pitch, rows, vectors);
  }
  for (int r = 0; r < rows; ++r) prefetchBytes(sums + r * pitch, (Vectors + 1) * sizeof(Vector<T>));
  Tile<T, Vectors> total = {};
  for (int l = 0; l < depth; l += run) {
    Tile<T, Vectors> x;
    negatedProduct<T, Vectors>(left + l * W, right + l * W, depth, std::min(run, depth - l), x);
    BATCHLIN_UNROLL
    for (int r = 0; r < kRows; ++r) {
      BATCHLIN_UNROLL
      for (int v = 0; v < Vectors; ++v) total[r][v] += x[r][v];
    }
  }
  BATCHLIN_UNROLL
  for (int r = 0; r < kRows; ++r) {
    if (r >= rows) return;
    BATCHLIN_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      T* const at = sums + r * pitch + v * W;
      store(at, load(at) - total[r][v]);
    }
  }
}

template <class T>
void addPanels(const Product& p, const Patch& patch, int64_t from, int depth, T* sums, T* scratch) {
  constexpr int W = kLanes<T>;
  const int run = p.k < 512 ? 16 : p.k < 2048 ? 32 : 64;
  T* const left = scratch;
  T* const right = packedColumn(scratch, depth, ceilDiv(patch.rows, W) * W);
  packPanel(p.right, patch.left, patch.columns, from, depth, right);
  packPanel(p.left, patch.top, patch.rows, from, depth, left);
  for (int c = 0, vectors; c < patch.columns; c += vectors * W) {
    vectors = vectorsFor<T>(patch.columns - c);
    for (int r = 0; r < patch.rows; r += Isa<T>::kRows) {
      addTile(packedColumn(left, depth, r), packedColumn(right, depth, c), depth, run,
              sums + r * patch.pitch + c, patch.pitch, std::min(Isa<T>::kRows, patch.rows - r),
              vectors);
    }
  }
}
