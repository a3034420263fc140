// Cholesky for tiny matrices: one matrix in each lane, so the arithmetic needs no shuffle or mask.
//
// Uses the triangle that `slots` names; writes the whole factor and info. Lanes never mix, so a
// matrix's bits depend neither on its neighbours nor on its place. Part of body.h.
#pragma once

#include "native/cpu/kernels/traffic.h"

// Where each lane's matrix starts in a group. Spare lanes repeat the last matrix.
template <class T>
using Offsets = int64_t[kLanes<T>];

// A step of the traffic costs about as much as a transpose of few lanes, so several of those share
// one.
template <class T>
constexpr unsigned kTransposesPerStep = kMostLanes / kLanes<T>;

template <class T>
void interleave(const InterleavedRun<T>& run, const T* group, const Offsets<T>& offsets,
                Traffic<T>& traffic) {
  constexpr int W = kLanes<T>;
  T* const workspace = run.workspace;
  unsigned transposes = 0;
  for (const Stretch& stretch : run.reads) {
    const T* const from = group + stretch.at;
    const uint16_t* const slots = run.slots + stretch.at;
    const int count = stretch.count;
    Vector<T> rows[W];
    if (count == W) {
      BATCHLIN_UNROLL
      for (int i = 0; i < W; ++i) rows[i] = load(from + offsets[i]);
    } else {
      BATCHLIN_UNROLL
      for (int i = 0; i < W; ++i) rows[i] = Isa<T>::loadFirst(from + offsets[i], count);
    }
    transpose(rows);
    // Past a short stretch this writes zeros, which the next stretch replaces.
    BATCHLIN_UNROLL
    for (int i = 0; i < W; ++i) store(workspace + slots[i], rows[i]);
    if (transposes++ % kTransposesPerStep<T> == 0) traffic.step();
  }
}

template <class T>
void deinterleave(const InterleavedRun<T>& run, T* group, const Offsets<T>& offsets,
                  Traffic<T>& traffic) {
  constexpr int W = kLanes<T>;
  store(run.workspace + triangle(run.n) * W, Vector<T>{});
  T* const workspace = run.workspace;
  unsigned transposes = 0;
  for (const Stretch& stretch : run.writes) {
    T* const to = group + stretch.at;
    const uint16_t* const slots = run.slots + stretch.at;
    const int count = stretch.count;
    Vector<T> rows[W];
    if (stretch.used) {
      BATCHLIN_UNROLL
      for (int i = 0; i < W; ++i) rows[i] = load(workspace + slots[i]);
      transpose(rows);
      if (transposes++ % kTransposesPerStep<T> == 0) traffic.step();
    } else {
      BATCHLIN_UNROLL
      for (int i = 0; i < W; ++i) rows[i] = Vector<T>{};
    }
    if (count == W) {
      BATCHLIN_UNROLL
      for (int i = 0; i < W; ++i) store(to + offsets[i], rows[i]);
    } else {
      BATCHLIN_UNROLL
      for (int i = 0; i < W; ++i) Isa<T>::storeFirst(to + offsets[i], rows[i], count);
    }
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
void factorColumns(T* l, int n, int left, Vector<T>& info, Traffic<T>& traffic) {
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
    traffic.step();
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
Vector<T> factorLanes(T* l, int n, Traffic<T>& traffic) {
  constexpr int kSquare = Isa<T>::kSquare;
  if constexpr (Odd > 1) {
    if ((n - Odd) % kSquare != 0) return factorLanes<T, Odd - 1>(l, n, traffic);
  }
  Vector<T> info{};
  factorColumns<Odd>(l, n, 0, info, traffic);
  for (int left = Odd; left < n; left += kSquare) factorColumns<kSquare>(l, n, left, info, traffic);
  return info;
}

template <class T>
BATCHLIN_INLINE bool needsScaling(const T* l, int n) {
  constexpr int W = kLanes<T>;
  auto small = load(l) < kLeastDiagonal<T>;
  for (int i = 1; i < n; ++i) small |= load(l + (triangle(i) + i) * W) < kLeastDiagonal<T>;
  uint64_t words[sizeof small / sizeof(uint64_t)], any = 0;
  __builtin_memcpy(words, &small, sizeof small);
  BATCHLIN_UNROLL
  for (const uint64_t word : words) any |= word;
  return any != 0;
}

// factorLanes between the two scalings of native/cpu/cholesky/row_scaling.h. Rows that need none
// are multiplied by 1, which keeps their bits.
template <class T>
[[gnu::noinline]] Vector<T> factorScaled(T* l, int n, Traffic<T>& traffic) {
  using I = Isa<T>;
  const auto at = [l](int i, int j) { return l + (triangle(i) + j) * kLanes<T>; };
  Vector<T> scales[kLargestInterleaved];
  for (int i = 0; i < n; ++i) {
    scales[i] = load(at(i, i)) < kLeastDiagonal<T> ? I::splat(kRowScale<T>) : I::splat(1);
    for (int j = 0; j <= i; ++j) store(at(i, j), load(at(i, j)) * scales[i] * scales[j]);
  }
  const Vector<T> info = factorLanes(l, n, traffic);
  for (int i = 0; i < n; ++i) {
    const Vector<T> inverse = 1 / scales[i];
    for (int j = 0; j <= i; ++j) store(at(i, j), load(at(i, j)) * inverse);
  }
  return info;
}

template <class T>
void factorInterleaved(const InterleavedRun<T>& run) {
  constexpr int W = kLanes<T>;
  const int size = run.n * run.n;
  const int stepsToTranspose = ceilDiv(run.reads.size(), kTransposesPerStep<T>);
  const int stepsToFactor = stepsToTranspose + triangle((run.n - 1) / Isa<T>::kSquare);
  Traffic<T> traffic(run, stepsToFactor + stepsToTranspose, stepsToFactor);
  if (run.staging) std::fill_n(run.staging, W * size, T{0});

  Offsets<T> offsets{};
  for (int64_t first = 0; first < run.count; first += W) {
    const int count = std::min<int64_t>(W, run.count - first);
    if (first == 0 || count < W) {
      for (int i = 0; i < W; ++i) offsets[i] = std::min(i, count - 1) * size;
    }
    T* const factors = run.factor + first * size;
    if (first + 2 * W <= run.count) traffic.fetch((first + W) * size);

    interleave(run, run.a + first * size, offsets, traffic);
    T info[W];
    store(info, needsScaling(run.workspace, run.n) ? factorScaled(run.workspace, run.n, traffic)
                                                   : factorLanes(run.workspace, run.n, traffic));
    traffic.finishSending();
    deinterleave(run, run.staging ? run.staging : factors, offsets, traffic);
    if (run.staging) traffic.send(factors, count * size);
    for (int i = 0; i < count; ++i) run.info[first + i] = static_cast<int32_t>(info[i]);
  }
  traffic.finishSending();
  if (run.staging) Isa<T>::fence();

  for (int64_t i = 0; i < run.count; ++i) {
    if (run.info[i] != 0) std::fill_n(run.factor + i * size, size, T{NAN});
  }
}
