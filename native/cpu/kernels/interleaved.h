// Cholesky for tiny matrices: one matrix in each lane, so the arithmetic needs no shuffle or mask.
//
// Uses the triangle that `slots` names; writes the whole factor and info. Lanes never mix, so a
// matrix's bits depend neither on its neighbours nor on its place. Part of body.h.
#pragma once

#include "native/cpu/kernels/vector.h"

// The matrices that are in the lanes at one time. Spare lanes repeat the last matrix.
template <class T>
struct Group {
  const T* a;
  T* factor;
  int count;
  int offsets[kLanes<T>];
};

// Fetches the next group a little at a time, so that its memory traffic hides behind arithmetic.
struct Prefetcher {
  const char* a;
  const char* factor;
  int bytes;
  int bytesPerStep;
  int done = 0;

  BATCHLIN_INLINE void step() {
    for (const int end = std::min(done + bytesPerStep, bytes); done < end; done += kCacheLine) {
      __builtin_prefetch(a + done, 0, 2);
      __builtin_prefetch(factor + done, 0, 2);
    }
  }
};

template <class T>
void interleave(const InterleavedRun<T>& run, const Group<T>& group, Prefetcher& next) {
  constexpr int W = kLanes<T>;
  T* const workspace = run.workspace;
  const int size = run.n * run.n;
  for (int at = 0; at < size; at += W) {
    if (!run.used[at / W]) continue;
    const T* from = group.a + at;
    Vector<T> rows[W];
    if (size - at >= W) {
      BATCHLIN_UNROLL
      for (int i = 0; i < W; ++i) rows[i] = load(from + group.offsets[i]);
    } else {
      BATCHLIN_UNROLL
      for (int i = 0; i < W; ++i) rows[i] = Isa<T>::loadFirst(from + group.offsets[i], size - at);
    }
    transpose(rows);
    BATCHLIN_UNROLL
    for (int i = 0; i < W; ++i) store(workspace + run.slots[at + i] * W, rows[i]);
    next.step();
  }
}

template <class T>
void deinterleave(const InterleavedRun<T>& run, const Group<T>& group, Prefetcher& next) {
  constexpr int W = kLanes<T>;
  T* const workspace = run.workspace;
  const int size = run.n * run.n;
  store(workspace + triangle(run.n) * W, Vector<T>{});
  for (int at = 0; at < size; at += W) {
    Vector<T> rows[W] = {};
    if (run.used[at / W]) {
      BATCHLIN_UNROLL
      for (int i = 0; i < W; ++i) rows[i] = load(workspace + run.slots[at + i] * W);
      transpose(rows);
    }
    T* to = group.factor + at;
    if (size - at >= W) {
      BATCHLIN_UNROLL
      for (int i = 0; i < W; ++i) store(to + group.offsets[i], rows[i]);
    } else {
      BATCHLIN_UNROLL
      for (int i = 0; i < W; ++i) Isa<T>::storeFirst(to + group.offsets[i], rows[i], size - at);
    }
    next.step();
  }
}

// The tile at (top, left) of the packed triangle `l`, less the products of the columns before it.
template <bool Diagonal, class T, int Rows, int Columns>
BATCHLIN_INLINE void reduceTile(const T* l, int top, int left, Vector<T> (&x)[Rows][Columns]) {
  constexpr int W = kLanes<T>;
  BATCHLIN_UNROLL
  for (int r = 0; r < Rows; ++r) {
    BATCHLIN_UNROLL
    for (int c = 0; c < Columns; ++c) {
      x[r][c] = Diagonal && c > r ? Vector<T>{} : load(l + (triangle(top + r) + left + c) * W);
    }
  }
  for (const T* column = l; column < l + left * W; column += W) {
    BATCHLIN_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const Vector<T> own = load(column + triangle(top + r) * W);
      BATCHLIN_UNROLL
      for (int c = 0; c < Columns; ++c) {
        if (Diagonal && c > r) continue;
        x[r][c] = Isa<T>::subtractProduct(x[r][c], own, load(column + triangle(left + c) * W));
      }
    }
  }
}

// Finishes `Columns` columns from `left` on. The rows below them must make whole tiles.
template <int Columns, class T>
void factorColumns(T* l, int n, int left, Vector<T>& info, Prefetcher& next) {
  using I = Isa<T>;
  constexpr int W = kLanes<T>, kRows = I::kSquare;
  Vector<T> inverse[Columns], d[Columns][Columns];
  reduceTile<true>(l, left, left, d);
  BATCHLIN_UNROLL
  for (int c = 0; c < Columns; ++c) {
    const Vector<T> pivot = d[c][c], root = I::sqrt(pivot);
    const auto good = (pivot > 0) & (pivot <= std::numeric_limits<T>::max());
    info = (good | (info > 0)) ? info : I::splat(left + c + 1);
    inverse[c] = 1 / root;
    store(l + (triangle(left + c) + left + c) * W, root);
    BATCHLIN_UNROLL
    for (int r = c + 1; r < Columns; ++r) {
      d[r][c] *= inverse[c];
      store(l + (triangle(left + r) + left + c) * W, d[r][c]);
      BATCHLIN_UNROLL
      for (int s = c + 1; s <= r; ++s) d[r][s] = I::subtractProduct(d[r][s], d[r][c], d[s][c]);
    }
  }

  for (int top = left + Columns; top < n; top += kRows) {
    next.step();
    Vector<T> x[kRows][Columns];
    reduceTile<false>(l, top, left, x);
    BATCHLIN_UNROLL
    for (int c = 0; c < Columns; ++c) {
      BATCHLIN_UNROLL
      for (int r = 0; r < kRows; ++r) {
        BATCHLIN_UNROLL
        for (int k = 0; k < c; ++k) x[r][c] = I::subtractProduct(x[r][c], x[r][k], d[c][k]);
        x[r][c] *= inverse[c];
        store(l + (triangle(top + r) + left + c) * W, x[r][c]);
      }
    }
  }
}

// Returns each lane's info. The odd columns go first, which leaves only whole tiles after them.
template <class T, int Odd = Isa<T>::kSquare>
Vector<T> factorLanes(T* l, int n, Prefetcher& next) {
  constexpr int kSquare = Isa<T>::kSquare;
  if constexpr (Odd > 1) {
    if ((n - Odd) % kSquare != 0) return factorLanes<T, Odd - 1>(l, n, next);
  }
  Vector<T> info{};
  factorColumns<Odd>(l, n, 0, info, next);
  for (int left = Odd; left < n; left += kSquare) factorColumns<kSquare>(l, n, left, info, next);
  return info;
}

template <class T>
void factorInterleaved(const InterleavedRun<T>& run) {
  constexpr int W = kLanes<T>;
  const int size = run.n * run.n, tiles = run.n / Isa<T>::kSquare;
  const int steps = ceilDiv(size, W) * 3 / 2 + triangle(tiles - 1);
  Group<T> group{};
  for (int64_t first = 0; first < run.count; first += W) {
    group.a = run.a + first * size;
    group.factor = run.factor + first * size;
    if (const int count = std::min<int64_t>(W, run.count - first); count != group.count) {
      group.count = count;
      for (int i = 0; i < W; ++i) group.offsets[i] = std::min(i, count - 1) * size;
    }
    const int bytes = std::min<int64_t>(W, run.count - first - group.count) * size * sizeof(T);
    Prefetcher next{reinterpret_cast<const char*>(group.a + group.count * size),
                    reinterpret_cast<const char*>(group.factor + group.count * size), bytes,
                    bytes / steps};

    interleave(run, group, next);
    T info[W];
    store(info, factorLanes(run.workspace, run.n, next));
    deinterleave(run, group, next);

    for (int i = 0; i < group.count; ++i) {
      run.info[first + i] = static_cast<int32_t>(info[i]);
      if (info[i] > 0) std::fill_n(group.factor + i * size, size, T{NAN});
    }
  }
}
