// Exact products of a float64 factor's columns on INT8 tensor cores (Ozaki's scheme II).
//
// Scaled to a diagonal of at most 1, no row of a factor has a norm above 1. So 2^62 times the
// factor rounds to integers whose sums of products stay within 2^124, and those sums follow from
// their residues modulo 16 coprime numbers, by the Chinese remainder theorem. Each residue is one
// INT8 product. Fewer bits would not do: a column of the error has n roundings of 2^-63.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cuda/cholesky/batch.h"
#include "cuda/cholesky/wide_ends.h"
#include "cuda/runtime/context.h"

namespace batchlin::cuda {

constexpr int kModuli = 16;
// Their product is 2.6 times 2^124.
constexpr int kModulus[kModuli] = {256, 255, 253, 251, 247, 241, 239, 233,
                                   229, 227, 223, 217, 211, 199, 197, 193};
constexpr int kIntegerBits = 62;
// More terms could overflow an INT32 sum.
constexpr int kMostResidueOrder = 1 << 17;

// A tile's residues for one modulus are a plane. In a plane of the factor each row has 128 bytes,
// and its 16-byte word w lies at w ^ row % 8, as wgmma wants. A plane of sums is cut into strips,
// and those into patches of two MMA tiles, of which each lane has eight bytes.
constexpr int kPlaneBytes = kTile * kTile;
constexpr int kPatchTiles = 2, kPatchesAcross = kTile / 8 / kPatchTiles;

// The residues of a group of matrices, at one panel of `width` tile columns.
struct Residues {
  BatchOf<double> batch;
  WideVerdicts verdicts;
  int tiles, width = 0;
  int first = 0;  // The panel's first tile column.
  std::byte* factorPlanes = nullptr;
  std::byte* sumPlanes = nullptr;
  // [matrix][tiles * 128]: a power of two from once to twice the row's norm, and the sum of the
  // scaled row's squares so far.
  double* scales = nullptr;
  float* squares = nullptr;

  __host__ __device__ int rows() const { return tiles - first; }
  __host__ __device__ int columns() const { return rows() < width ? rows() : width; }

  // A tile is needed from its column's panel to its row's. So the tiles above the middle and those
  // right of it can lie, transposed, in the places of the rectangle between them.
  __host__ __device__ int middle() const { return (tiles + width) / (2 * width) * width; }
  __host__ __device__ int factorPlaces() const { return middle() * (tiles - middle()); }
  __host__ __device__ int sumPlaces() const { return (tiles - width) * width; }

  __host__ __device__ std::byte* factorPlane(int64_t matrix, int modulus, int row,
                                             int column) const {
    const int half = middle();
    const int place = row < half      ? column * half + row
                      : column < half ? (row - half) * half + column
                                      : (column - half) * half + row - half - width;
    return factorPlanes + ((matrix * kModuli + modulus) * factorPlaces() + place) * kPlaneBytes;
  }

  // `row` and `column` count from the panel's corner.
  __host__ __device__ std::byte* sumPlane(int64_t matrix, int modulus, int row, int column) const {
    return sumPlanes +
           ((matrix * sumPlaces() + row * width + column) * kModuli + modulus) * kPlaneBytes;
  }
};

// Before the first panel: sets `scales` and `squares`.
void findScales(const Context& context, const Residues& residues);

// Takes the residues of the finished panel, below its diagonal square. A row whose norm has grown
// too large for them, or is NaN, is bound to fail, and is reported as failed.
void reducePanel(const Context& context, const Residues& residues);

// Sums the products of all columns left of the panel, for each modulus. A task is a square of
// tiles, for one modulus and matrix, and these take the tasks from `begin` to `end`.
void multiplyResidues(const Context& context, const Residues& residues, int64_t begin, int64_t end);
void multiplyResiduesOnHopper(const Context& context, const Residues& residues, int64_t begin,
                              int64_t end);
constexpr int kPortableSquare = 1, kHopperSquare = 2;  // Tiles to a side.

// Writes the input's panel, less those sums, to the factor's place.
void subtractSums(const Context& context, const Residues& residues);

// The squares of `side` tiles that cover the panel on and below its diagonal, row by row.
class PanelSquares {
 public:
  struct Task {
    int64_t matrix;
    int modulus;
    int row, column;  // Of its first tile, from the panel's corner.
  };

  __host__ __device__ PanelSquares(const Residues& residues, int side)
      : side_(side),
        columns_(ceilDiv(residues.columns(), side)),
        size_(triangular(columns_) + (ceilDiv(residues.rows(), side) - columns_) * columns_) {}

  __host__ __device__ int size() const { return size_; }

  __host__ __device__ Task at(int index) const {
    int row = 0;
    for (; row < columns_ && index > row; ++row) index -= row + 1;
    return {0, 0, (row + index / columns_) * side_, index % columns_ * side_};
  }

  // Tasks that run together share a modulus, and so their operands.
  __host__ __device__ Task task(int64_t index) const {
    const int64_t plane = index / size_;
    const Task square = at(static_cast<int>(index - plane * size_));
    return {plane / kModuli, static_cast<int>(plane % kModuli), square.row, square.column};
  }

 private:
  int side_, columns_, size_;
};

}  // namespace batchlin::cuda
