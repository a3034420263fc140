// A warp's part of the product of a symmetric matrix with a reflector. It reads a piece of the
// upper triangle once, and uses each entry for its row and for its column.
#pragma once

#include "cuda/eigh/numbers.cuh"

namespace batchlin::cuda::eigen {

constexpr int kTileSide = 64;

// What a warp reads at once: some whole rows of a tile.
template <class T>
struct Helping {
  static constexpr int kLoads = 16, kRows = kLoads * kWarpSize * Word<T>::kSize / kTileSide;
  Word<T> words[kLoads][kWarpSize];
};

// The matrix does not change during a panel, so a warp keeps its first helpings in shared memory.
template <class T>
struct Kept {
  Helping<T>* helpings;
  int count;
  bool filled;

  __device__ Kept after(int skipped) const { return {helpings + skipped, count - skipped, filled}; }
};

// Hidden from the compiler, which would otherwise keep the addresses of every part of a step in
// registers for the whole panel.
__device__ __forceinline__ int ownThread() {
  int thread = threadIdx.x;
  asm volatile("" : "+r"(thread));
  __builtin_assume(thread >= 0);
  return thread;
}

// Reflector k, from the column that it is made of.
template <class T>
struct Reflector {
  const T* column;
  T factor;
  int k, n;

  __device__ T entry(int row, T x) const {
    return row > k + 1 && row < n ? x * factor : row == k + 1 ? T{1} : T{0};
  }
  // Loads stand apart from their use, so that several are in flight.
  __device__ Word<T> fetch(int first) const {
    return first < n ? wordAt(column + first) : Word<T>{};
  }
  __device__ Word<T> word(int first, Word<T> fetched) const {
#pragma unroll
    for (int e = 0; e < Word<T>::kSize; ++e) fetched.v[e] = entry(first + e, fetched.v[e]);
    return fetched;
  }
};

// Takes `height` rows from `top`, and kTileSide columns from `start`. Writes their sums by rows and
// by columns, and gives a lane's share of half of transpose(v) A v.
//
// Eight lanes cover a row, so that each load of the warp takes four whole lines of the cache.
template <class T>
__device__ __forceinline__ T multiplyTile(const T* a, int pitch, const Reflector<T>& v, int top,
                                          int height, int start, Kept<T> kept, T* byRow,
                                          T* byColumn) {
  constexpr int kWord = Word<T>::kSize, kAcross = 8 / kWord;
  constexpr int kDown = Helping<T>::kRows / 4;
  const int lane = ownThread() % kWarpSize, down = lane / 8, along = lane % 8;
  const auto columnOf = [&](int c) { return start + (along + 8 * c) * kWord; };
  Word<T> ofColumns[kAcross], sums[kAcross] = {};
#pragma unroll
  for (int c = 0; c < kAcross; ++c) ofColumns[c] = v.fetch(columnOf(c));
  T form = 0;
  bool raw = true;
#pragma unroll 1
  for (int first = top; first < min(top + height, v.n); first += 4 * kDown, kept = kept.after(1)) {
    if (first + 4 * kDown <= v.k + 1) continue;
    Word<T> words[kDown][kAcross];
    const auto forWords = [&](auto use) {
#pragma unroll
      for (int i = 0; i < Helping<T>::kLoads; ++i) use(i / kAcross, i % kAcross, i);
    };
    const T* const corner = a + int64_t{first + down} * pitch + columnOf(0);
    const auto read = [&](int r, int c) {
      return bitCast<Word<T>>(
          __ldcg(reinterpret_cast<const uint4*>(corner + 4 * r * pitch) + 8 * c));
    };
    const T fetched = first + lane < v.n ? v.column[first + lane] : 0;
    if (kept.count > 0 && kept.filled) {
      forWords([&](int r, int c, int i) { words[r][c] = kept.helpings->words[i][lane]; });
    } else if (first > v.k && first < start && start + kTileSide <= v.n) {
      forWords([&](int r, int c, int) { words[r][c] = read(r, c); });
    } else {
      const int ownRow = first + ownThread() / 8 % 4, ownColumn = start + ownThread() % 8 * kWord;
      forWords([&](int r, int c, int) {
        const int row = ownRow + 4 * r, column = ownColumn + 8 * c * kWord;
        const bool wanted = row > v.k && row < v.n && column + kWord > row && column < v.n;
        words[r][c] = wanted ? read(r, c) : Word<T>{};
      });
    }
    const T ofLane = v.entry(first + lane, fetched);
    if (raw) {
#pragma unroll
      for (int c = 0; c < kAcross; ++c) ofColumns[c] = v.word(columnOf(c), ofColumns[c]);
    }
    raw = false;
    if (kept.count > 0 && !kept.filled) {
      forWords([&](int r, int c, int i) { kept.helpings->words[i][lane] = words[r][c]; });
    }
    if (first >= start) {
      const int skew = start - first + ownThread() % 8 * kWord - ownThread() / 8 % 4;
      // Both of its uses count half of a diagonal entry.
#pragma unroll
      for (int i = 0; i < kDown * 8; ++i) {
        const int r = i / 8, c = i % 8 / kWord, e = i % kWord;
        const int past = skew + 8 * c * kWord + e - 4 * r;
        T& x = words[r][c].v[e];
        x = past > 0 ? x : past == 0 ? x / 2 : 0;
      }
    }
    T own = 0;
#pragma unroll
    for (int r = 0; r < kDown; ++r) {
      const T ofRow = __shfl_sync(kAllLanes, ofLane, down + 4 * r);
      T sum = 0;
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const int c = i / kWord, e = i % kWord;
        sum = fma(words[r][c].v[e], ofColumns[c].v[e], sum);
        sums[c].v[e] = fma(words[r][c].v[e], ofRow, sums[c].v[e]);
      }
      form = fma(sum, ofRow, form);
      sum = foldLanes<8>(sum);
      if (along == r) own = sum;
    }
    if (along < kDown) byRow[first + down + 4 * along] = own;
  }
  Word<T> own{};
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    T sum = sums[i / kWord].v[i % kWord];
    sum += __shfl_xor_sync(kAllLanes, sum, 8);
    sum += __shfl_xor_sync(kAllLanes, sum, 16);
    own.v[i % kWord] = down == i / kWord ? sum : own.v[i % kWord];
  }
  if (down < kAcross && columnOf(down) < pitch) wordAt(byColumn + columnOf(down)) = own;
  return form;
}

}  // namespace batchlin::cuda::eigen
