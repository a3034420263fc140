// One group of members on the tensor-core route, and the launchers of its steps.
#pragma once

#include <cstddef>

#include "cuda/common/geometry.h"
#include "cuda/matmul/routes.h"

namespace batchlin::cuda {

// What the survey finds in one row of an operand: see range.cuh. It starts as zeros.
struct RowRange {
  int largest;  // The bits of the largest magnitude.
  int solid;    // How many entries are near that,
  int faint;    // and how many, not zero, are so far below it that they lose bits.
};

// An operand narrowed to FP16, padded to whole tiles both ways.
struct NarrowOperand {
  int64_t rows;
  int64_t copies;    // One for each member, or one for all.
  RowRange* ranges;  // [copy][tiles() * kTile]
  // [copy][tile][slice], or for cuBLASLt plain rows. Null where the product's own loader narrows
  // it.
  std::byte* values;

  __host__ __device__ int64_t tiles() const { return ceilDiv(rows, kTile); }
  // `index` counts members from the group's first.
  __host__ __device__ int64_t tileIndex(int64_t index, int64_t tile) const {
    return (copies == 1 ? 0 : index) * tiles() + tile;
  }
};

struct NarrowJob {
  Members members;
  int parts;
  int depthTiles;
  NarrowOperand a, b;
  int* redo;               // [member][a's tile][b's tile]: whether it is left to the plain kernel.
  unsigned firstTile = 0;  // Of the result's, that a launch makes.

  __host__ __device__ int64_t tileRowBytes() const {
    return int64_t{depthTiles} * packedTileBytes(parts);
  }
  int64_t outputTiles() const { return members.count * a.tiles() * b.tiles(); }
};

// Fills the ranges and values of both operands.
void narrowOperands(const Context& context, const MatmulParams& params, const NarrowJob& job);

void multiplyNarrow(const Context& context, const MatmulParams& params, const NarrowJob& job);

// Ends a product that cuBLASLt made: [a.tiles()][b.tiles()] tiles, row-major by element.
void finishNarrow(const Context& context, const MatmulParams& params, const NarrowJob& job,
                  const float* product);

}  // namespace batchlin::cuda
