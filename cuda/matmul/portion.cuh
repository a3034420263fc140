// A thread block's portion of a product (portions.h), and how its warps share the sums.
#pragma once

#include <algorithm>
#include <bit>

#include "cuda/matmul/member.cuh"
#include "cuda/matmul/portions.h"
#include "cuda/product/mma_tile.cuh"

namespace batchlin::cuda {

// A tile of Rows x Columns sums of type T, of which each warp holds WarpRows x WarpColumns.
template <class T, int Rows, int Columns, int WarpRows, int WarpColumns>
struct SumTile {
  using Sum = T;
  static constexpr int kRows = Rows, kColumns = Columns;
  static constexpr int kWarpsDown = Rows / WarpRows, kWarpRows = WarpRows;
  static constexpr int kThreads = kWarpsDown * (Columns / WarpColumns) * kWarpSize;
  static constexpr int kDown = WarpRows / kMmaRows, kAcross = WarpColumns / kMmaColumns;
  static constexpr int kSums = 4 * kDown * kAcross;
  using Sums = MmaTile<T>[kDown][kAcross];

  // A line of the image is padded by at most this.
  static constexpr int kPadding = 12;
  static constexpr int kImageBytes =
      (Rows * Columns + std::max(Rows, Columns) * kPadding + 16) * sizeof(T);

  __device__ static T& at(Sums& sums, int i) {
    return sums[i / 4 / kAcross][i / 4 % kAcross].v[i % 4];
  }
  // Of sum i, from the lane's first.
  __device__ static constexpr int rowOf(int i) {
    return i / 4 / kAcross * kMmaRows + i / 2 % 2 * 8;
  }
  __device__ static constexpr int columnOf(int i) { return i / 4 % kAcross * kMmaColumns + i % 2; }
};

// Where a portion lies in the product.
struct Cut {
  int index, split;    // The member, counted in its group, and the run of k.
  int64_t top, start;  // The tile's first row and column,
  int rows, columns;   // and how many exist.
  int64_t firstTerm;
  int terms;
  bool diagonal;    // Of a symmetric product: only its lower triangle is needed.
  bool oneOperand;  // The right operand's rows are among the left one's, from the first.

  Cut() = default;
  __device__ Cut(const MatmulParams& p, const Portions& all, unsigned number) {
    const auto [run, tile] = all.tiles.divide(number);
    const auto [member, ofK] = all.splitCount.divide(run);
    index = member, split = ofK;
    const int2 place = all.mirrors ? inTriangle(tile) : inBands(all, tile);
    top = int64_t{place.y} * all.rowStep, start = int64_t{place.x} * all.columnStep;
    rows = min(all.left.rows - top, int64_t{all.height});
    columns = min(all.right.rows - start, int64_t{all.width});
    firstTerm = int64_t{split} * all.splits.terms;
    terms = min(p.k - firstTerm, int64_t{all.splits.terms});
    diagonal = all.mirrors && place.x == place.y;
    oneOperand = p.symmetric && top == start && columns <= rows;
  }

  // A piece may have no columns.
  __device__ static Cut ofPiece(const MatmulParams& p, const Portions& all, unsigned number) {
    const unsigned first = min(number, all.firstPiece), later = (number - first) / all.pieces;
    Cut cut(p, all, first + later);
    if (number < all.firstPiece) return cut;
    const int width =
        ceilDiv(static_cast<int>((cut.columns + all.pieces - 1) / all.pieces), kMmaColumns) *
        kMmaColumns;
    const int skipped =
        min(static_cast<int>(number - first - later * all.pieces) * width, cut.columns);
    cut.start += skipped, cut.columns = min(cut.columns - skipped, width);
    return cut;
  }

 private:
  __device__ static int2 inBands(const Portions& all, int tile) {
    const auto [band, within] = all.bandTiles.divide(tile);
    const auto [column, row] = band < all.wholeBands
                                   ? Divisor::Parts{within / kBandTiles, within % kBandTiles}
                                   : all.lastBandHeight.divide(within);
    return {column, band * kBandTiles + row};
  }

  __device__ static int2 inTriangle(int tile) {
    const float square = 8.f * tile + 1;
    auto row = static_cast<unsigned>((square * roughInverseRoot(square) - 1) / 2);
    row += triangular(row + 1) <= tile;
    row -= triangular(row) > tile;
    return {static_cast<int>(tile - triangular(row)), static_cast<int>(row)};
  }
};

template <class Tile>
struct Portion : Cut {
  int warpTop, warpStart;  // Within the tile.

  __device__ Portion(const MatmulParams& p, const Portions& all, unsigned number)
      : Portion(Cut(p, all, number)) {}

  __device__ explicit Portion(const Cut& cut) : Cut(cut) {
    // Warps w and w + 4 share a scheduler, and get a long and a short strip of a diagonal tile.
    const int warp = warpId(), down = warp % Tile::kWarpsDown, across = warp / Tile::kWarpsDown;
    warpTop = (across % 2 ? Tile::kWarpsDown - 1 - down : down) * Tile::kWarpRows;
    warpStart = across * Tile::kAcross * kMmaColumns;
  }

  // How many of the warp's columns of MMA tiles matter, or more.
  __device__ int neededAcross() const {
    const int end = diagonal ? min(columns, warpTop + Tile::kWarpRows) : columns;
    return warpTop < rows && warpStart < end ? ceilDiv(end - warpStart, kMmaColumns) : 0;
  }
};

// The portions of a thread block that stays to make many. Each round starts one place further on,
// or some blocks might only ever get the small portions at the edges.
class Rounds {
 public:
  // Blocks that are `paired` have the same ones.
  __device__ explicit Rounds(const Portions& all, bool paired = false)
      : end_(static_cast<unsigned>(all.blocks())),
        places_(gridDim.x >> paired),
        place_(blockIdx.x >> paired) {}

  __device__ bool any() const { return number() < end_; }
  __device__ unsigned count() const { return count_; }  // Of earlier rounds.
  __device__ unsigned number() const { return count_ * places_ + place_; }
  __device__ unsigned numberAhead(unsigned rounds) const {
    return (count_ + rounds) * places_ + (place_ + rounds) % places_;
  }
  __device__ void advance() {
    ++count_;
    place_ = place_ + 1 == places_ ? 0 : place_ + 1;
  }

 private:
  unsigned end_, places_, place_, count_ = 0;
};

// What a resident block knows of its coming portions. Working one out takes long, so the lanes of a
// fetching warp do that for several rounds at once. Fetchers lead by at most `Stages` portions.
template <class Order, int Stages>
class Orders {
 public:
  static constexpr int kAhead = std::bit_ceil(Stages + 2u);

  __device__ static bool areDue(const Rounds& rounds) { return rounds.count() % kAhead == 0; }

  // Whenever they are due, threads from 0 to at least kAhead call this, and then a barrier.
  template <class OrderOf>
  __device__ void renew(const Portions& all, const Rounds& rounds, int thread, OrderOf orderOf) {
    if (thread >= kAhead || rounds.numberAhead(thread) >= all.blocks()) return;
    orders_[(rounds.count() + thread) % (2 * kAhead)] = orderOf(rounds.numberAhead(thread));
  }

  // The block's other warps may read it once the portion's first stage is full.
  __device__ const Order& operator[](const Rounds& rounds) const {
    return orders_[rounds.count() % (2 * kAhead)];
  }

 private:
  Order orders_[2 * kAhead];
};

// The first element of an operand that a portion reads.
template <class T>
__device__ __forceinline__ const T* firstOf(const MatmulParams& p, const Portions& all,
                                            const Cut& portion, Side side) {
  const LinedOperand& operand = side == Side::Left ? all.left : all.right;
  return static_cast<const T*>(operand.data) +
         offsetOf(p, operand, all.members.first + portion.index) +
         (side == Side::Left ? portion.top : portion.start) * operand.rowStride +
         portion.firstTerm * operand.columnStride;
}

}  // namespace batchlin::cuda
