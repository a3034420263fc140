// How a product is cut into portions, a thread block to each: by members, by runs of k, and by
// tiles.
#pragma once

#include "cuda/common/divisor.h"
#include "cuda/matmul/splits.h"

namespace batchlin::cuda {

// Tiles go down this many rows before they move across, so that those in flight share operands in
// L2.
constexpr int kBandTiles = 8;

constexpr int kSectorBytes = 32;

// An operand of `rows` rows, by its lines of memory.
struct LinedOperand : Matrices {
  LinedOperand(const Matrices& operand, int64_t rows, int64_t k);

  int64_t rows;
  bool alongRows;  // The terms of a row are adjacent. Otherwise the rows are.
  int64_t pitch;   // Elements from one line to the next, or 0 if there is only one.
  // It is so small, and read so often, that a few lines of L2 would hold up the whole card.
  bool keptInL1 = false;
};

// A kernel has each tile one way round. For the other way it is `turned`: its portions are those of
// the transposed product.
struct Portions {
  // `depth` divides every run of k but the last. With `mayOverlap`, the kernel knows `overlap`.
  Portions(const MatmulParams& p, Members members, OutStrides out, int depth, bool turn,
           bool mayOverlap = true);

  __host__ __device__ int64_t blocks() const {
    return members.count * splits.count * tiles.value() + morePieces;
  }

  // Where so many resident blocks would mostly stand idle in the last round, its portions are cut
  // into pieces of columns. The kernel must find them by Cut::ofPiece.
  void shareLastRound(const MatmulParams& p, int places);

  Members members;
  bool turned;
  int height, width;  // Of a tile.
  // A symmetric product's lower tiles are made, and stored twice. A float16 one may instead be made
  // whole, as tensor cores give both halves the same bits.
  bool mirrors;
  LinedOperand left, right;
  Splits splits;
  OutStrides out;  // Of the result, or of the splits' parts.
  // The result is its own residual, and has the type of the sums, in which alpha and beta fit.
  bool updates;
  // Memory takes a part of a sector several times as slowly as a whole one. So where the result's
  // rows start within sectors, tiles may overlap along them by a sector, of so many elements, and
  // each stores its lines from one sector's start to another's.
  int overlap = 0;
  int rowStep, columnStep;  // From one tile to the next.
  Divisor tiles, splitCount;
  Divisor bandTiles, lastBandHeight;  // Unless it mirrors.
  int wholeBands;
  unsigned firstPiece = UINT32_MAX, pieces = 1, morePieces = 0;
};

}  // namespace batchlin::cuda
