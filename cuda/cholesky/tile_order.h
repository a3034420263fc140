// The order in which a matrix's tiles are handed out.
//
// Tile (i, j) needs the tiles left of it in rows i and j, and the diagonal tile (j, j). All of
// those come earlier here, so a block that takes tiles in this order only ever waits for work that
// another running block already holds. That is why the tile kernel cannot hang.
//
// Tiles go by block columns, row by row, so that tiles in flight share their operands in L2. The
// next diagonal square is moved ahead of the far rows: that is the look-ahead. A block that works
// alone does without, so as not to wait for the tile that it has just written.
#pragma once

#include "cuda/common/geometry.h"

namespace batchlin::cuda {

struct TileIndex {
  int row, column;
};

// Tiles left of the diagonal in the first `rows` tile rows, counting `columns` tile columns only.
__host__ __device__ constexpr int64_t tilesBelowDiagonal(int64_t rows, int64_t columns) {
  return rows <= columns ? triangular(rows - 1)
                         : triangular(columns - 1) + (rows - columns) * columns;
}

class TileOrder {
 public:
  // The first `columns` tile columns of a matrix of `rows` tiles, in block columns of `width`.
  __host__ __device__ TileOrder(int rows, int columns, int width, bool lookAhead)
      : rows_(rows), columns_(columns), width_(width), lookAhead_(lookAhead) {}

  __host__ __device__ int size() const {
    return static_cast<int>(tilesBelowDiagonal(rows_, columns_)) + columns_;
  }

  // `index` is below size() and never falls from one call to the next.
  __host__ __device__ TileIndex at(int index) {
    while (true) {
      const int width = end_ - begin_;
      const int nextWidth = columns_ - end_ < width_ ? columns_ - end_ : width_;
      const int near = (lookAhead_ ? nextWidth : rows_ - end_) * width;
      const int square = triangular(nextWidth);
      const int count = (rows_ - end_) * width + square;
      int place = index - passed_;
      if (place >= count) {
        passed_ += count;
        begin_ = end_;
        end_ += nextWidth;
      } else if (place >= near && place < near + square) {
        int row = 0;
        for (place -= near; place > row; ++row) place -= row + 1;
        return {end_ + row, end_ + place};
      } else {
        if (place >= near) place -= square;
        return {end_ + place / width, begin_ + place % width};
      }
    }
  }

 private:
  int rows_, columns_, width_;
  bool lookAhead_;
  int begin_ = 0, end_ = 0;  // The current block column.
  int passed_ = 0;           // Tiles before it.
};

}  // namespace batchlin::cuda
