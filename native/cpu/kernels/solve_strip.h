// Substitution with a column of the right-hand side in each lane.
//
// The columns are packed, and the triangle is read where it lies. Lanes never mix, so a column's
// bits do not depend on its neighbours. Part of body.h.
#pragma once

#include "native/cpu/kernels/fetch.h"
#include "native/cpu/kernels/tile.h"
#include "native/cpu/kernels/tiny_columns.h"

// Products are summed from zero in runs of this many.
constexpr int kSubstitutionRun = 32;

// Solves with the lower triangle at `l`, from the top. The vectors of a row of `x` are `pitch`
// apart, and its rows `step`. Negative strides make this the backward pass.
template <class T, int Vectors = Isa<T>::kVectors>
[[gnu::noinline]] void substitute(const T* l, int64_t down, int64_t across, int n, T* x, int step,
                                  int pitch, int vectors, bool unit, Lookahead& ahead) {
  using I = Isa<T>;
  constexpr int kRows = I::kRows;
  if constexpr (Vectors > 1) {
    if (vectors < Vectors)
      return substitute<T, Vectors - 1>(l, down, across, n, x, step, pitch, vectors, unit, ahead);
  }
  for (int top = 0; top < n; top += kRows) {
    // Rows past the end repeat the last one, and are not stored.
    const T* rows[kRows];
    Tile<T, Vectors> total;
    BATCHLIN_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const int row = std::min(top + r, n - 1);
      rows[r] = l + row * down;
      BATCHLIN_UNROLL
      for (int v = 0; v < Vectors; ++v) total[r][v] = load(x + row * step + v * pitch);
    }

    for (int from = 0; from < top; from += kSubstitutionRun) {
      Tile<T, Vectors> sum = {};
      for (int j = from, end = std::min(from + kSubstitutionRun, top); j < end; ++j) {
        Vector<T> known[Vectors];
        BATCHLIN_UNROLL
        for (int v = 0; v < Vectors; ++v) known[v] = load(x + j * step + v * pitch);
        BATCHLIN_UNROLL
        for (int r = 0; r < kRows; ++r) {
          const Vector<T> scale = I::splat(rows[r][j * across]);
          BATCHLIN_UNROLL
          for (int v = 0; v < Vectors; ++v)
            sum[r][v] = I::subtractProduct(sum[r][v], scale, known[v]);
        }
      }
      BATCHLIN_UNROLL
      for (int r = 0; r < kRows; ++r) {
        BATCHLIN_UNROLL
        for (int v = 0; v < Vectors; ++v) total[r][v] += sum[r][v];
      }
    }

    BATCHLIN_UNROLL
    for (int r = 0; r < kRows; ++r) {
      if (top + r >= n) return;
      ahead.advance();
      BATCHLIN_UNROLL
      for (int s = 0; s < r; ++s) {
        const Vector<T> scale = I::splat(rows[r][(top + s) * across]);
        BATCHLIN_UNROLL
        for (int v = 0; v < Vectors; ++v)
          total[r][v] = I::subtractProduct(total[r][v], scale, total[s][v]);
      }
      const Vector<T> pivot = I::splat(rows[r][(top + r) * across]);
      BATCHLIN_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        if (!unit) total[r][v] /= pivot;
        store(x + (top + r) * step + v * pitch, total[r][v]);
      }
    }
  }
}

// These two move one vector's width of columns, or fewer, to and from a vector for each row.
template <class T>
void packColumns(Columns<const T> from, int rows, int columns, T* packed) {
  constexpr int W = kLanes<T>;
  if (from.across == 1) {
    for (int i = 0; i < rows; ++i) store(packed + i * W, load(from.data + i * from.down, columns));
    return;
  }
  const T* starts[W];
  for (int c = 0; c < W; ++c) starts[c] = from.data + std::min(c, columns - 1) * from.across;
  interleaveRows(starts, rows, packed);
}

template <class T>
void unpackColumns(const T* packed, int rows, int columns, Columns<T> to) {
  constexpr int W = kLanes<T>;
  if (to.across == 1) {
    for (int i = 0; i < rows; ++i) store(to.data + i * to.down, load(packed + i * W), columns);
    return;
  }
  for (int top = 0; top < rows; top += W) {
    Vector<T> tile[W];
    BATCHLIN_UNROLL
    for (int i = 0; i < W; ++i) tile[i] = load(packed + std::min(top + i, rows - 1) * W);
    transpose(tile);
    BATCHLIN_UNROLL
    for (int c = 0; c < W; ++c) {
      if (c < columns) store(to.data + c * to.across + top, tile[c], rows - top);
    }
  }
}

template <class T>
void solveStrip(const Strip<T>& strip, T* scratch, Lookahead& ahead) {
  constexpr int W = kLanes<T>;
  const auto [forward, backward, down, across, unit] = strip.passes;
  const int n = strip.rows, vectors = ceilDiv(strip.columns, W), pitch = n * W;
  ahead.pace((forward + backward) * n);
  TinyColumns<T> tiny[Isa<T>::kVectors];
  for (int c = 0; c < strip.columns; c += W) {
    packColumns(strip.b.from(0, c), n, strip.columns - c, scratch + c * n);
    tiny[c / W].scale(scratch + c * n, n, W);
  }
  if (forward) substitute(strip.l, down, across, n, scratch, W, pitch, vectors, unit, ahead);
  if (backward) {
    substitute(strip.l + (n - 1) * (down + across), -across, -down, n, scratch + (n - 1) * W, -W,
               pitch, vectors, unit, ahead);
  }
  for (int c = 0; c < strip.columns; c += W) {
    tiny[c / W].undo(scratch + c * n, n, W);
    unpackColumns(scratch + c * n, n, strip.columns - c, strip.x.from(0, c));
  }
}
