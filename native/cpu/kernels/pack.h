// Moves a block between the matrix and its packed copy. Part of body.h.
//
// A packed block is in the upper factor's orientation, in strips one vector wide: `width` rows,
// then one for the reciprocals of the strip's pivots. That odd row also keeps the strips in
// different cache sets. Whatever lies outside the matrix is packed as zero.
#pragma once

#include "native/cpu/kernels/vector.h"

// The rows or columns that a block covers.
struct Span {
  int64_t start;
  int size;
};

template <class T>
BATCHLIN_INLINE Span spanOf(const BlockedMatrix<T>& m, int block) {
  const int64_t start = int64_t{block} * m.width;
  return {start, static_cast<int>(std::min<int64_t>(m.width, m.n - start))};
}

// A block as it is stored. One on the diagonal has only the tiles that touch the triangle.
template <class T>
struct StoredBlock {
  Span rows, columns;
  bool upper, diagonal;

  BATCHLIN_INLINE StoredBlock(const BlockedMatrix<T>& m, int row, int column)
      : rows(spanOf(m, m.upper ? row : column)),
        columns(spanOf(m, m.upper ? column : row)),
        upper(m.upper),
        diagonal(row == column) {}

  // The columns to visit in the band of kLanes rows that starts at `top`.
  BATCHLIN_INLINE int begin(int top) const { return diagonal && upper ? top : 0; }
  BATCHLIN_INLINE int end(int top) const {
    return diagonal && !upper ? std::min(top + kLanes<T>, columns.size) : columns.size;
  }
  BATCHLIN_INLINE int64_t offset(int64_t n, int top) const {
    return (rows.start + top) * n + columns.start;
  }
  BATCHLIN_INLINE int packedOffset(int width, int top, int left) const {
    return upper ? left * (width + 1) + top * kLanes<T> : top * (width + 1) + left * kLanes<T>;
  }
};

template <class T>
void pack(const BlockedMatrix<T> m, int row, int column, T* packed) {
  constexpr int W = kLanes<T>;
  const StoredBlock<T> block(m, row, column);
  for (int top = 0; top < block.rows.size; top += W) {
    const int rows = block.rows.size - top;
    for (int left = block.begin(top); left < block.end(top); left += W) {
      const T* from = m.from + block.offset(m.n, top) + left;
      const int columns = block.columns.size - left;
      Vector<T> tile[W];
      if (rows >= W && columns >= W) {
        BATCHLIN_UNROLL
        for (int i = 0; i < W; ++i) tile[i] = load(from + i * m.n);
      } else {
        BATCHLIN_UNROLL
        for (int i = 0; i < W; ++i) {
          tile[i] =
              i < rows ? Isa<T>::loadFirst(from + i * m.n, std::min(columns, W)) : Vector<T>{};
        }
      }
      if (!m.upper) transpose(tile);
      T* to = packed + block.packedOffset(m.width, top, left);
      BATCHLIN_UNROLL
      for (int i = 0; i < W; ++i) store(to + i * W, tile[i]);
    }
  }
}

template <class T>
BATCHLIN_INLINE void zeroRows(T* to, int64_t n, int rows, int columns) {
  if (columns <= 0) return;
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j < columns; j += kLanes<T>) store(to + i * n + j, Vector<T>{}, columns - j);
  }
}

// Also writes the zeros that mirror the block.
template <class T>
void unpack(const BlockedMatrix<T> m, int row, int column, const T* packed) {
  constexpr int W = kLanes<T>;
  const StoredBlock<T> block(m, row, column);
  for (int top = 0; top < block.rows.size; top += W) {
    const int rows = std::min(W, block.rows.size - top);
    const int begin = block.begin(top), end = block.end(top);
    T* band = m.to + block.offset(m.n, top);
    zeroRows(band, m.n, rows, begin);
    for (int left = begin; left < end; left += W) {
      const T* from = packed + block.packedOffset(m.width, top, left);
      const int columns = std::min(W, end - left);
      Vector<T> tile[W];
      BATCHLIN_UNROLL
      for (int i = 0; i < W; ++i) tile[i] = load(from + i * W);
      if (!m.upper) transpose(tile);
      if (rows == W && columns == W) {
        BATCHLIN_UNROLL
        for (int i = 0; i < W; ++i) store(band + i * m.n + left, tile[i]);
      } else {
        BATCHLIN_UNROLL
        for (int i = 0; i < W; ++i) {
          if (i < rows) Isa<T>::storeFirst(band + i * m.n + left, tile[i], columns);
        }
      }
    }
    zeroRows(band + end, m.n, rows, block.columns.size - end);
  }
  if (!block.diagonal) {
    zeroRows(m.to + block.columns.start * m.n + block.rows.start, m.n, block.columns.size,
             block.rows.size);
  }
}
