// One 128 × 128 tile of XXᵀ by ordinary multiply-adds, for the generator and the checker.
#pragma once

#include "bench/native/device.cuh"

namespace testkit {

constexpr int kTile = 128;
constexpr int kSide = 16;  // The threads form a square; also the depth of one step.
constexpr int kShare = kTile / kSide;
// Up to this order, a thread per element or column beats a mostly empty tile.
constexpr int kLargestUntiled = 32;

static_assert(kSide * kSide == kThreads);

// The tile of this block, and the kShare × kShare elements of it that this thread holds.
struct Tile {
  __device__ explicit Tile(int n) {
    const int across = static_cast<int>(ceilDiv(n, kTile));
    const Position position = positionOf(blockIdx.x, across, across);
    matrix = position.matrix;
    top = position.row * kTile;
    left = position.column * kTile;
  }
  static int64_t count(int64_t batch, int n) {
    return batch * ceilDiv(n, kTile) * ceilDiv(n, kTile);
  }

  __device__ bool aboveDiagonal() const { return left > top; }
  __device__ static int down() { return threadIdx.x / kSide; }
  __device__ static int along() { return threadIdx.x % kSide; }
  __device__ int row(int r) const { return top + down() + kSide * r; }
  __device__ int column(int c) const { return left + along() + kSide * c; }

  int64_t matrix;
  int top;
  int left;
};

// The odd row length spreads transposing stores over the banks.
template <typename Sum>
struct Stage {
  Sum rows[kSide][kTile + 1];
  Sum columns[kSide][kTile + 1];
};

struct Unchanged {
  template <typename T>
  __device__ T operator()(int, T value) const {
    return value;
  }
};

// Adds x(row, k) * x(column, k) over k < depth, rounded up to kSide, to this thread's sums.
// `x` must give 0 out of range. The whole block calls this, and `stage` is free afterwards.
// Each factor passes through an edit, which is also given its row of X. That is not left to `x`,
// where it would wait for loads that are meant to overlap the products.
template <typename Sum, typename Operand, typename Edit = Unchanged>
__device__ __forceinline__ void addGram(const Tile& tile, const Operand& x, int depth,
                                        Stage<Sum>& stage, Sum (&sums)[kShare][kShare],
                                        const Edit& editFirst = {}, const Edit& editSecond = {}) {
  const int down = Tile::down();
  const int along = Tile::along();
  decltype(x(0, 0)) nextRows[kShare];
  decltype(x(0, 0)) nextColumns[kShare];
  const auto fetch = [&](int start) {
#pragma unroll
    for (int s = 0; s < kShare; ++s) {
      nextRows[s] = x(tile.top + down + kSide * s, start + along);
      nextColumns[s] = x(tile.left + down + kSide * s, start + along);
    }
  };

  fetch(0);
  for (int start = 0; start < depth; start += kSide) {
#pragma unroll
    for (int s = 0; s < kShare; ++s) {
      stage.rows[along][down + kSide * s] = editFirst(tile.top + down + kSide * s, nextRows[s]);
      stage.columns[along][down + kSide * s] =
          editSecond(tile.left + down + kSide * s, nextColumns[s]);
    }
    __syncthreads();
    fetch(start + kSide);
#pragma unroll 4
    for (int k = 0; k < kSide; ++k) {
#pragma unroll
      for (int r = 0; r < kShare; ++r) {
#pragma unroll
        for (int c = 0; c < kShare; ++c) {
          sums[r][c] += stage.rows[k][down + kSide * r] * stage.columns[k][along + kSide * c];
        }
      }
    }
    __syncthreads();
  }
}

}  // namespace testkit
