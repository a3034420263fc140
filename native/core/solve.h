// Parameter structs of the solves. As in params.h, pointers address the back end's own memory, are
// aligned to their element and no further, and have had their extents checked. All arrays of one
// call have its type, float32 or float64, and every size is at least 1.
#pragma once

#include <cstdint>

#include "native/core/params.h"
#include "native/core/product.h"

namespace batchlin {

// T X = B; transpose(T) X = B; or A X = B, where T is the Cholesky factor of A.
enum class System { Plain, Transposed, Factored };

enum class SolveRoute { Interleaved, Panel, Small, Tiled, Vector };

// A dense row-major matrix for each member. Strides count elements, and are 0 along a broadcast
// axis.
struct Broadcast {
  const void* data = nullptr;
  int64_t batchStrides[kMostBatchAxes] = {};
};

struct SolveParams {
  int batchRank = 0;
  int64_t batchSizes[kMostBatchAxes] = {};  // The last varies fastest.
  int64_t batch = 1;                        // Their product.
  int64_t n = 1, k = 1;
  Broadcast t;        // [n][n], of which only one triangle is read.
  Broadcast b;        // [n][k]
  void* x = nullptr;  // [batch][n][k]; either a dense `b` itself, or disjoint from both operands.
  Dtype dtype = Dtype::Float32;
  bool upper = false;
  System system = System::Factored;
  SolveRoute route = SolveRoute::Panel;
  // The call has just factored its matrices, beside which one more pass over b costs little.
  bool followsFactoring = false;
  bool unitDiagonal = false;  // T has ones there, whatever `t` holds.
  // It is one forward pass in place, and `b` is lower triangular, so its zeros may be passed over.
  bool lowerSides = false;
  Watch watch;
};

// The same systems, with what x holds as their right-hand sides.
inline SolveParams inPlace(SolveParams p) {
  p.b.data = p.x;
  int64_t dense = p.n * p.k;
  for (int axis = p.batchRank - 1; axis >= 0; dense *= p.batchSizes[axis--]) {
    p.b.batchStrides[axis] = dense;
  }
  return p;
}

struct InverseParams {
  const void* factor = nullptr;  // [batch][n][n], of which only one triangle is read.
  void* inverse = nullptr;  // The same shape, disjoint from it. It comes out exactly symmetric.
  int64_t batch = 1, n = 1;
  Dtype dtype = Dtype::Float32;
  bool upper = false;
  SolveRoute route = SolveRoute::Panel;
  Watch watch;
};

// The ways to factor and solve that are more than one call after the other.
enum class SpdMethod {
  Fused,   // One kernel, which never stores the factor.
  Refined  // A factor in the plan's reduced precision, and iterative refinement.
};

// A matrix with no factor gets its `info`, and NaN as its solution.
struct SpdParams {
  const void* a = nullptr;  // [batch][n][n], of which only one triangle is read.
  const void* b = nullptr;  // [batch][n][k], or with sharedB one [n][k] for all.
  void* x = nullptr;        // [batch][n][k]; either `b` itself, unless shared, or disjoint.
  int32_t* info = nullptr;  // [batch]
  int64_t batch = 1, n = 1, k = 1;
  Dtype dtype = Dtype::Float32;
  bool upper = false;
  bool sharedB = false;
  SpdMethod method = SpdMethod::Fused;
  CholeskyPlan plan;  // Refined: of the first factor.
  Watch watch;
};

}  // namespace batchlin
