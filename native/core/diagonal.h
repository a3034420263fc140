// Parameter structs of the work on diagonals. As in params.h, pointers address the back end's own
// memory and are aligned to their element. The type is float32 or float64; sizes are at least 1.
#pragma once

#include <cstdint>

#include "native/core/params.h"

namespace batchlin {

// LogDet is twice the sum of the logarithms.
enum class DiagonalMeasure { Mean, LogDet };

// Sums in float64, in an order that depends on n alone.
struct DiagonalParams {
  const void* a = nullptr;    // [batch][n][n], or if `packed` the diagonals alone: [batch][n].
  double* results = nullptr;  // [batch]
  int64_t batch = 1, n = 1;
  Dtype dtype = Dtype::Float32;
  bool packed = false;
  DiagonalMeasure measure = DiagonalMeasure::Mean;

  constexpr int64_t matrixStride() const { return packed ? n : n * n; }
  constexpr int64_t step() const { return packed ? 1 : n + 1; }
};

// One matrix of a batch, and what to add to its diagonal.
struct Pick {
  int64_t matrix;
  double shift;  // A value of the matrix's type.
};

// Gathers to[i] = from[picks[i].matrix] + picks[i].shift * I, or scatters
// to[picks[i].matrix] = from[i]. The two arrays are disjoint.
struct PickParams {
  const void* from = nullptr;
  void* to = nullptr;
  const Pick* picks = nullptr;  // [count]
  int64_t count = 1, n = 1;
  Dtype dtype = Dtype::Float32;
  bool scatter = false;
};

}  // namespace batchlin
