// The three steps of blocked Cholesky, all on one register tile of kRows by kVectors.
//
// Both triangles are factored as UᵀU on packed blocks, so they give the same bits. The unread
// triangle enters only lanes that are thrown away. Products are summed from zero and then added to
// the matrix, which therefore takes one rounding for each panel, not each column. Part of body.h.
#pragma once

#include "native/cpu/kernels/pack.h"
#include "native/cpu/kernels/tile.h"

// Finishes the rows from `top` in the strip that holds their pivots, of which `rows` exist.
// Returns 0, or the 1-based row of the block whose pivot failed.
template <class T>
int factorTile(T* packed, int width, int top, int rows) {
  using I = Isa<T>;
  constexpr int W = kLanes<T>;
  T* const pivots = packedColumn(packed, width, top);
  T* const strip = pivots - top % W;
  Tile<T, 1> x;
  negatedProduct<T, 1>(pivots, strip, width, top, x);
  BATCHLIN_UNROLL
  for (int r = 0; r < I::kRows; ++r) x[r][0] += load(strip + (top + r) * W);

  BATCHLIN_UNROLL
  for (int r = 0; r < I::kRows; ++r) {
    if (r >= rows) return 0;
    T* const row = strip + (top + r) * W;
    const int lane = top % W + r;
    store(row, x[r][0]);
    const T pivot = row[lane];
    if (!(pivot > 0 && pivot <= std::numeric_limits<T>::max())) return top + r + 1;
    const T root = std::sqrt(pivot), inverse = 1 / root;
    strip[width * W + lane] = inverse;

    const Vector<T> numbers = laneNumbers<T>(), own = I::splat(lane);
    const Vector<T> start = numbers == own ? I::splat(root) : Vector<T>{};
    const Vector<T> u = numbers > own ? x[r][0] * inverse : start;
    BATCHLIN_UNROLL
    for (int s = r + 1; s < I::kRows; ++s) {
      x[s][0] = I::subtractProduct(x[s][0], I::splat(row[lane + s - r] * inverse), u);
    }
    store(row, u);
  }
  return 0;
}

// Finishes the rows from `top` in `vectors` strips, given their finished columns of the diagonal.
template <class T, int Vectors = Isa<T>::kVectors>
void solveTile(const T* pivots, T* strips, int width, int top, int vectors) {
  using I = Isa<T>;
  constexpr int W = kLanes<T>;
  if constexpr (Vectors > 1) {
    if (vectors < Vectors) return solveTile<T, Vectors - 1>(pivots, strips, width, top, vectors);
  }
  Tile<T, Vectors> x;
  negatedProduct<T, Vectors>(pivots, strips, width, top, x);
  BATCHLIN_UNROLL
  for (int r = 0; r < I::kRows; ++r) {
    const Vector<T> inverse = I::splat(pivots[width * W + r]);
    BATCHLIN_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      T* const at = strips + (v * (width + 1) + top) * W + r * W;
      x[r][v] = (x[r][v] + load(at)) * inverse;
      store(at, x[r][v]);
    }
    BATCHLIN_UNROLL
    for (int s = r + 1; s < I::kRows; ++s) {
      const Vector<T> scale = I::splat(pivots[top * W + r * W + s]);
      BATCHLIN_UNROLL
      for (int v = 0; v < Vectors; ++v) x[s][v] = I::subtractProduct(x[s][v], scale, x[r][v]);
    }
  }
}

// to = from - leftᵀ right, on the first `rows` and `columns` of a tile of the matrix.
template <class T, int Vectors = Isa<T>::kVectors>
void updateTile(const BlockedMatrix<T>& m, int64_t at, const T* left, const T* right, int rows,
                int columns) {
  constexpr int W = kLanes<T>, kRows = Isa<T>::kRows;
  if constexpr (Vectors > 1) {
    if (columns <= (Vectors - 1) * W) {
      return updateTile<T, Vectors - 1>(m, at, left, right, rows, columns);
    }
  }
  const int64_t n = m.n;
  const T* from = m.from + at;
  T* to = m.to + at;
  for (int r = 0; r < rows; ++r) {
    for (int c = 0; c < columns; c += kCacheLine / sizeof(T)) __builtin_prefetch(from + r * n + c);
    __builtin_prefetch(from + r * n + columns - 1);
  }

  Tile<T, Vectors> x;
  negatedProduct<T, Vectors>(left, right, m.width, m.width, x);
  BATCHLIN_UNROLL
  for (int r = 0; r < kRows; ++r) {
    if (r >= rows) return;
    BATCHLIN_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const int count = v + 1 < Vectors ? W : columns - v * W;
      store(to + r * n + v * W, load(from + r * n + v * W, count) + x[r][v], count);
    }
  }
}

// In a batch of single blocks, memory would sit idle during the arithmetic. So each band of rows
// fetches its own output, and the same band of the next input.
template <class T>
BATCHLIN_INLINE void prefetchBand(const BlockedMatrix<T>& m, int top) {
  constexpr int kLine = kCacheLine / sizeof(T);
  const int n = m.n, bottom = std::min(top + Isa<T>::kRows, n);
  for (int at = top * n; at < bottom * n; at += kLine)
    __builtin_prefetch(m.to + at, 0, kIntoLevel2);
  for (int i = top; i < bottom; ++i) {
    const int end = i * n + (m.upper ? n : bottom);
    for (int at = i * n + (m.upper ? top : 0); at < end; at += kLine)
      __builtin_prefetch(m.next + at, 0, kIntoLevel2);
    __builtin_prefetch(m.next + end - 1, 0, kIntoLevel2);
  }
}

template <class T>
int32_t factorDiagonal(const BlockedMatrix<T>& m, int k, T* packed) {
  constexpr int W = kLanes<T>;
  const Span span = spanOf(m, k);
  pack(m, k, k, packed);
  for (int top = 0; top < span.size; top += Isa<T>::kRows) {
    if (m.next) prefetchBand(m, top);
    if (const int row = factorTile(packed, m.width, top, span.size - top)) return span.start + row;
    const T* pivots = packedColumn(packed, m.width, top);
    for (int c = top / W * W + W, vectors; c < span.size; c += vectors * W) {
      vectors = vectorsFor<T>(span.size - c);
      solveTile(pivots, packedColumn(packed, m.width, c), m.width, top, vectors);
    }
  }
  unpack(m, k, k, packed);
  return 0;
}

template <class T>
void solveBlock(const BlockedMatrix<T>& m, int k, int column, const T* diagonal, T* packed) {
  const int columns = spanOf(m, column).size;
  pack(m, k, column, packed);
  for (int c = 0, vectors; c < columns; c += vectors * kLanes<T>) {
    vectors = vectorsFor<T>(columns - c);
    T* strips = packedColumn(packed, m.width, c);
    for (int top = 0; top < m.width; top += Isa<T>::kRows) {
      solveTile(packedColumn(diagonal, m.width, top), strips, m.width, top, vectors);
    }
  }
  unpack(m, k, column, packed);
}

template <class T>
void updateBlock(const BlockedMatrix<T>& m, int row, int column, const T* left, const T* right) {
  constexpr int W = kLanes<T>, kRows = Isa<T>::kRows;
  const StoredBlock<T> block(m, row, column);
  // The transpose of leftᵀ right is rightᵀ left, so the lower triangle needs no shuffle.
  if (!m.upper) std::swap(left, right);
  for (int top = 0; top < block.rows.size; top += kRows) {
    const int rows = std::min(kRows, block.rows.size - top), end = block.end(top / W * W);
    for (int c = block.begin(top / W * W), columns; c < end; c += columns) {
      columns = std::min(vectorsFor<T>(end - c) * W, end - c);
      updateTile(m, block.offset(m.n, top) + c, packedColumn(left, m.width, top),
                 packedColumn(right, m.width, c), rows, columns);
    }
  }
}
