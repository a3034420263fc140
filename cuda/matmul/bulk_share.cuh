// A warp's share of the sums in bulk_float64.cu: where it lies, and how it goes from the registers
// to the result.
#pragma once

#include "cuda/matmul/portion.cuh"

namespace batchlin::cuda::bulk_share {

// The largest tile, and the most that a warp holds.
using Tile = SumTile<double, 128, 128, 32, 64>;

constexpr int kSector = kSectorBytes / sizeof(double);

// A warp's part of a portion. Small portions too are shared evenly among the four schedulers.
struct Share {
  int row;           // The lane's first.
  int start, end;    // The warp's columns, of which the first few may lie before the portion.
  int down, across;  // In MMA tiles. `across` may be 0.

  __device__ Share(const MatmulParams& p, const Portions& all, const Cut& portion) {
    const int strips = max(ceilDiv(portion.rows, kMmaRows), all.overlap), warp = warpId();
    const int bits = min(strips - 1, 2), last = (1 << bits) - 1;
    const int height = strips > 4 ? 2 : 1;
    int columns = portion.columns, skipped = 0;
    // Warps w and w + 4 share a scheduler, and get a long and a short strip of a diagonal tile.
    const int strip = (portion.diagonal && warp >= 4 ? ~warp : warp) & last;
    const int top = strip * height * kMmaRows;
    row = top + mmaRow(), down = min(strips - strip * height, height);
    if (all.overlap > 0) {
      // The warp takes every fourth row. Those start equally far into a sector, so it can shift its
      // columns until its sums fill whole ones.
      row = strip + mmaRow() % 2 * 4 + mmaRow() / 2 * height * kMmaRows, down = height;
      const unsigned shift = reinterpret_cast<uintptr_t>(p.out) / sizeof(double) +
                             (all.members.first + portion.index) * all.out.member +
                             (portion.top + strip) * all.out.row;
      skipped = portion.start == 0 ? -(shift % kSector) : -shift % kSector;
      columns = portion.start + columns == p.n ? columns - skipped
                                               : all.columnStep + (skipped < 0 ? kSector : 0);
    }
    const int width = (ceilDiv(columns, kMmaColumns) + (7 >> bits)) >> (3 - bits);
    const int first = (warp >> bits) * width * kMmaColumns;
    if (portion.diagonal) columns = min(columns, top + down * kMmaRows);
    across = down > 0 && first < columns ? min(ceilDiv(columns - first, kMmaColumns), width) : 0;
    start = first + skipped, end = min(columns, first + across * kMmaColumns) + skipped;
  }
};

// To a 16-byte word.
__device__ __forceinline__ void storePairIf(bool first, bool second, double* to, double x,
                                            double y) {
  if (first && second) *reinterpret_cast<Pair<double>*>(to) = {x, y};
  if (first && !second) to[0] = x;
  if (!first && second) to[1] = y;
}

// A lane's view of a matrix: where its first sum lies, and the elements to the next row and column.
template <class T>
struct Corner {
  T* at;
  int64_t down, across;

  // Whether each pair of sums in the lane's rows is an aligned word.
  __device__ bool byWords() const {
    return across == 1 && down % 2 == 0 && reinterpret_cast<uintptr_t>(at) % 16 == 0;
  }
};

// Stores of half words are several times slower. So in a row that starts within a word, each lane
// stores its second sum with the next lane's first.
__device__ __forceinline__ void storeShifted(double* to, const Pair<double> (&pairs)[Tile::kAcross],
                                             int end) {
  const int shift = reinterpret_cast<uintptr_t>(to) / sizeof(double) % 2, t = quadLane();
  if (shift == 1 && t == 0 && end > 0) to[0] = pairs[0].x;
#pragma unroll
  for (int c = 0; c < Tile::kAcross; ++c) {
    const bool last = c == Tile::kAcross - 1;
    const double further = pairs[last ? c : c + 1].x;
    const double next = __shfl_sync(kAllLanes, t == 0 ? further : pairs[c].x, t + 1, 4);
    const Pair<double> word = shift == 1 ? Pair<double>{pairs[c].y, next} : pairs[c];
    const int at = c * kMmaColumns + shift;
    if (at + 1 < end && !(last && shift == 1 && t == 3)) {
      *reinterpret_cast<Pair<double>*>(to + at) = word;
    } else if (at < end) {
      to[at] = word.x;
    }
  }
}

// The lane's row 8 * line, up to column `end`. With ByWords, that never parts a pair.
template <bool ByWords>
__device__ __forceinline__ void storeRow(const MatmulParams& p, Corner<double> out,
                                         Corner<const double> rest, const Tile::Sums& sums,
                                         int line, int end) {
  Pair<double> pairs[Tile::kAcross];
  // Calls use(c, the place of pair c, the columns that are left).
  const auto forPairs = [&](auto corner, auto use) {
    auto* at = corner.at + 8 * line * corner.down;
#pragma unroll
    for (int c = 0; c < Tile::kAcross; ++c, at += kMmaColumns * (ByWords ? 1 : corner.across)) {
      use(c, at, end - c * kMmaColumns);
    }
  };
#pragma unroll
  for (int c = 0; c < Tile::kAcross; ++c) {
    const double* const own = sums[line / 2][c].v + line % 2 * 2;
    pairs[c] = {own[0], own[1]};
  }
  if (p.residual.data) {
    forPairs(rest, [&](int c, const double* from, int left) {
      Pair<double> old{};
      if (ByWords && left > 0) old = *reinterpret_cast<const Pair<double>*>(from);
      if (!ByWords && left > 0) old.x = from[0];
      if (!ByWords && left > 1) old.y = from[rest.across];
      pairs[c] = {fma(p.beta, old.x, pairs[c].x), fma(p.beta, old.y, pairs[c].y)};
    });
  }
  if (!ByWords && out.across == 1) return storeShifted(out.at + 8 * line * out.down, pairs, end);
  forPairs(out, [&](int c, double* to, int left) {
    if (ByWords && left > 0) *reinterpret_cast<Pair<double>*>(to) = pairs[c];
    if (!ByWords && left > 0) to[0] = pairs[c].x;
    if (!ByWords && left > 1) to[out.across] = pairs[c].y;
  });
}

// Of tiles that overlap, whose pairs of sums are all words of the result.
__device__ __forceinline__ void storeWords(const MatmulParams& p, const Portions& all,
                                           const Cut& portion, const Tile::Sums& sums) {
  const Share share(p, all, portion);
  const int column = share.start + 2 * quadLane();
  double* to = static_cast<double*>(p.out) + (all.members.first + portion.index) * all.out.member +
               (portion.top + share.row) * all.out.row + portion.start + column;
#pragma unroll
  for (int line = 0; line < 2 * Tile::kDown; ++line, to += 8 * all.out.row) {
    if (line / 2 >= share.down) break;
    const int end = share.row + 8 * line < portion.rows ? share.end - column : 0;
#pragma unroll
    for (int c = 0; c < Tile::kAcross; ++c) {
      const double* const own = sums[line / 2][c].v + line % 2 * 2;
      const int at = c * kMmaColumns;
      storePairIf(at < end && (c > 0 || column >= 0), at + 1 < end && (c > 0 || column >= -1),
                  to + at, own[0], own[1]);
    }
  }
}

// The sums have been scaled. A symmetric product's are stored a second time, transposed.
__device__ __forceinline__ void storeSums(const MatmulParams& p, const Portions& all,
                                          const Cut& portion, const Tile::Sums& sums) {
  const Share share(p, all, portion);
  const int row = share.row, column = share.start + 2 * quadLane(), columns = share.end;
#pragma unroll 1
  for (int pass = 0; pass <= p.symmetric; ++pass) {
    const auto corner = [&]<class T>(T* first, int64_t rowStride, int64_t columnStride) {
      const bool turned = all.turned != (pass == 1);
      const int64_t down = turned ? columnStride : rowStride,
                    across = turned ? rowStride : columnStride;
      return Corner<T>{first + (portion.top + row) * down + (portion.start + column) * across, down,
                       across};
    };
    const int64_t matrix = all.splits.matrixOf(all.members, portion.index, portion.split);
    const auto out = corner(static_cast<double*>(p.out) + matrix * all.out.member, all.out.row, 1);
    const auto rest = corner(static_cast<const double*>(p.residual.data) +
                                 offsetOf(p, p.residual, all.members.first + portion.index),
                             p.residual.rowStride, p.residual.columnStride);
    // The diagonal itself belongs to the first pass.
    const int below = portion.diagonal ? row - column + 1 - pass : Tile::kColumns;
    const auto end = [&](int line) {
      return row + 8 * line < portion.rows ? min(columns - column, below + 8 * line) : 0;
    };
    const bool byWords = out.byWords() && (!p.residual.data || rest.byWords()) &&
                         !portion.diagonal && portion.columns % 2 == 0;
#pragma unroll
    for (int line = 0; line < 2 * Tile::kDown; ++line) {
      if (line / 2 >= share.down) break;
      if (byWords) {
        storeRow<true>(p, out, rest, sums, line, end(line));
      } else {
        storeRow<false>(p, out, rest, sums, line, end(line));
      }
    }
  }
}

}  // namespace batchlin::cuda::bulk_share
