// Parameter structs of the matrix products. As in params.h, pointers address the back end's own
// memory, are aligned to their element and no further, and have had their extents checked.
#pragma once

#include <cstdint>

#include "native/core/block_formats.h"
#include "native/core/params.h"

namespace batchlin {

// Gelu is the tanh form.
enum class Activation { Silu, Gelu };

constexpr int kMostBatchAxes = 8;

// A matrix for each member of a batch. Strides count elements, and are 0 along a broadcast axis.
struct Matrices {
  const void* data = nullptr;  // Null for an operand that is left out.
  Dtype dtype = Dtype::Float32;
  int64_t rowStride = 0, columnStride = 0;
  int64_t batchStrides[kMostBatchAxes] = {};
};

enum class MatmulRoute {
  Interleaved,
  Panel,
  Tiny,
  Thin,
  Plain,
  TensorCore,
  Tiled,
  Bulk,
  Shallow,
  Small,
  Whole
};

struct MatmulPlan {
  MatmulRoute route = MatmulRoute::Panel;
  Precision precision = Precision::Full;  // Float16 only on the TensorCore route.
  bool hopper = false;
  bool cublasLt = false;    // TensorCore in Float16, without a gate.
  bool tensorCores = true;  // Plain: they make float64 sums.
  // From Tiled on: the part of the result that a thread block makes. Whole's rows may span members.
  int64_t tileRows = 0, tileColumns = 0;
  int64_t splits = 1;     // Thin, Tiled, Bulk and Small: the most blocks that share k.
  int64_t groupSize = 1;  // TensorCore: members in flight at once, which bounds the workspace.
};

// out = alpha * (act(gate) . a) * transpose(b) + beta * residual, summed in float64 if that is
// out's type and otherwise in float32.
struct MatmulParams {
  int batchRank = 0;
  int64_t batchSizes[kMostBatchAxes] = {};  // The last varies fastest.
  int64_t batch = 1;                        // Their product. As m and n, at least 1.
  int64_t m = 1, n = 1, k = 0;
  Matrices a, gate;              // [m][k]
  Matrices b;                    // [n][k]
  Matrices residual;             // [m][n]; either `out` itself or disjoint from it.
  void* out = nullptr;           // [batch][m][n], disjoint from the other operands.
  Dtype dtype = Dtype::Float32;  // Of out. It is Float64 if any operand is.
  double alpha = 1, beta = 1;
  Activation activation = Activation::Silu;
  // b holds what a does, m is n, and there is no gate. One triangle of the product is mirrored.
  bool symmetric = false;
  MatmulPlan plan;
  Watch watch;
};

// Quantised weights [n][k], in the layout that their back end prefers.
struct WeightsShape {
  BlockFormat format = BlockFormat::Q4_K;
  int64_t n = 1, k = 0;   // Each at least 1, and k a multiple of the format's block.
  bool promoted = false;  // A float16 copy follows, for cuBLASLt.

  // In GGUF's layout.
  size_t rowBytes() const { return k / blockSizeOf(format).weights * blockSizeOf(format).bytes; }
};

enum class LinearRoute { Rows, Naive, Gemv, TensorCore };

struct LinearPlan {
  LinearRoute route = LinearRoute::Rows;
  bool hopper = false;
  bool cublasLt = false;  // TensorCore, with promoted weights.
  int64_t tokens = 16;    // TensorCore: rows of x to a block (16, 64, 128), or to cuBLASLt in all.
  int64_t splits = 1;     // TensorCore: thread blocks that share k.
};

// out = (act(gate) . x) * transpose(weights) + residual, summed in float32.
struct LinearParams {
  WeightsShape shape;
  const void* weights = nullptr;  // From Backend::packWeights.
  // Two matrices of one format and size may share a launch: rows from `secondFrom` on, their height
  // rounded up to 16, are then those of `second`. shape.n counts both, and neither is promoted. The
  // columns of `out` between the two are undefined.
  const void* second = nullptr;
  int64_t secondFrom = 0;
  int64_t m = 1;
  Matrices x, gate;   // [m][k], float32 or float16. Batch strides are unused.
  Matrices residual;  // [m][n]; either `out` itself or disjoint from it.
  void* out = nullptr;
  int64_t outPitch = 0;          // Elements from one row to the next.
  Dtype dtype = Dtype::Float32;  // Of out: Float32 or Float16.
  Activation activation = Activation::Silu;
  LinearPlan plan;
};

}  // namespace batchlin
