// Parameter structs of the operations. Pointers address the back end's own memory, are aligned to
// their element and no further, and have had their extents checked by the binding.
#pragma once

#include <cstddef>
#include <cstdint>

#include "native/core/watch.h"

namespace batchlin {

enum class Dtype { Float32, Float64, Float16 };

constexpr size_t sizeOf(Dtype dtype) {
  return dtype == Dtype::Float32 ? 4 : dtype == Dtype::Float64 ? 8 : 2;
}

enum class CholeskyRoute { Interleaved, Panel, Warp, Block, Mcta, Blocked };

// The narrowest operands of a first try. Float32 is for float64 input.
enum class Precision { Full, Float16, Float8, Float32 };

// What lib/plan chose. A back end refuses a plan that does not fit; it never re-routes.
struct CholeskyPlan {
  CholeskyRoute route = CholeskyRoute::Panel;
  Precision precision = Precision::Full;
  bool resident = false;  // Block: the whole matrix stays in shared memory.
  bool hopper = false;    // Products use wgmma and bulk copies, not mma.sync and cp.async.
  bool cublasLt = false;  // Blocked: cuBLASLt does the trailing updates.
  // Without them, block and mcta work by tiles of 64 in ordinary arithmetic, at full precision.
  bool tensorCores = true;
  int64_t panelTiles = 1;  // Width of a block column, in tiles of 128.
  int64_t groupSize = 1;   // Matrices in flight at once, which bounds the workspace.
  // float64: the width of block columns that INT8 products update, in tiles; 0 for FP64 products.
  int64_t int8Tiles = 0;
};

struct CholeskyParams {
  const void* a = nullptr;  // [batch][n][n], row-major.
  void* factor = nullptr;   // [batch][n][n]; either `a` itself or disjoint from it.
  int32_t* info = nullptr;  // [batch]
  int64_t batch = 0;        // At least 1.
  int64_t n = 0;            // At least 1.
  Dtype dtype = Dtype::Float32;
  bool upper = false;
  CholeskyPlan plan;
  Watch watch;
};

// A pair is asymmetric when |a[i][j] - a[j][i]| > tolerance * sqrt(|a[i][i]|) * sqrt(|a[j][j]|), or
// when the two differ and either is not finite. Two NaNs count as equal.
struct SymmetryParams {
  const void* a = nullptr;  // [batch][n][n]
  // Receives the lowest flat index of an asymmetric element below a diagonal, or -1.
  int64_t* first = nullptr;
  int64_t batch = 0;
  int64_t n = 0;
  Dtype dtype = Dtype::Float32;
  double tolerance = 0;
};

}  // namespace batchlin
