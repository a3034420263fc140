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

// Reflector k, from the column that it is made of.
template <class T>
struct Reflector {
  const T* column;
  T factor;
  int k, n;

  __device__ T entry(int row, T x) const {
    return row > k + 1 && row < n ? x * factor : row == k + 1 ? T{1} : T{0};
  }
  __device__ T operator()(int row) const { return entry(row, row < n ? column[row] : 0); }
  __device__ Word<T> word(int first) const {
    Word<T> x{};
    if (first < n) x = wordAt(column + first);
#pragma unroll
    for (int e = 0; e < Word<T>::kSize; ++e) x.v[e] = entry(first + e, x.v[e]);
    return x;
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
  const int down = laneId() / 8, along = laneId() % 8;
  const auto columnOf = [&](int c) { return start + (along + 8 * c) * kWord; };
  Word<T> ofColumns[kAcross], sums[kAcross] = {};
#pragma unroll
  for (int c = 0; c < kAcross; ++c) ofColumns[c] = v.word(columnOf(c));
  T form = 0;
#pragma unroll 1
  for (int first = top; first < min(top + height, v.n); first += 4 * kDown, kept = kept.after(1)) {
    if (first + 4 * kDown <= v.k + 1) continue;
    Word<T> words[kDown][kAcross];
    const auto forWords = [&](auto use) {
#pragma unroll
      for (int i = 0; i < Helping<T>::kLoads; ++i) use(i / kAcross, i % kAcross, i);
    };
    if (kept.count > 0 && kept.filled) {
      forWords([&](int r, int c, int i) { words[r][c] = kept.helpings->words[i][laneId()]; });
    } else {
      const T* const corner = a + int64_t{first + down} * pitch;
      forWords([&](int r, int c, int) {
        const int row = first + down + 4 * r, column = columnOf(c);
        const bool wanted = row > v.k && row < v.n && column + kWord > row && column < v.n;
        const uint4* const from = reinterpret_cast<const uint4*>(corner + 4 * r * pitch + column);
        words[r][c] = bitCast<Word<T>>(wanted ? __ldcg(from) : uint4{});
      });
    }
    const T ofLane = v(first + laneId());
    if (kept.count > 0 && !kept.filled) {
      forWords([&](int r, int c, int i) { kept.helpings->words[i][laneId()] = words[r][c]; });
    }
    if (first >= start) {
      // Both of its uses count half of a diagonal entry.
#pragma unroll
      for (int i = 0; i < kDown * 8; ++i) {
        const int r = i / 8, c = i % 8 / kWord, e = i % kWord;
        const int past = columnOf(c) + e - (first + down + 4 * r);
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
#pragma unroll
  for (int c = 0; c < kAcross; ++c) {
#pragma unroll
    for (T& sum : sums[c].v) {
      sum += __shfl_xor_sync(kAllLanes, sum, 8);
      sum += __shfl_xor_sync(kAllLanes, sum, 16);
    }
    if (down == c && columnOf(c) < pitch) wordAt(byColumn + columnOf(c)) = sums[c];
  }
  return form;
}

}  // namespace batchlin::cuda::eigen
