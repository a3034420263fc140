// The parameters of a rank-k change of Cholesky factors. As in params.h, pointers address the back
// end's own memory, are aligned to their element and no further, and have had their extents
// checked.
#pragma once

#include <cstdint>

#include "native/core/solve.h"

namespace batchlin {

// The factor of L transpose(L) plus or minus X transpose(X), under the contract of Cholesky.
struct UpdateParams {
  int batchRank = 0;
  int64_t batchSizes[kMostBatchAxes] = {};  // The last varies fastest.
  int64_t batch = 1;                        // Their product. As n, at least 1.
  int64_t n = 1, k = 0;
  Broadcast factor;         // [n][n], of which only one triangle is read.
  Broadcast x;              // [n][k]
  void* out = nullptr;      // [batch][n][n]; either a dense `factor` itself, or disjoint from both.
  int32_t* info = nullptr;  // [batch]
  Dtype dtype = Dtype::Float32;
  bool upper = false;
  bool downdate = false;
  CholeskyRoute route = CholeskyRoute::Panel;  // On a GPU, Warp or Blocked.
  Watch watch;
};

}  // namespace batchlin
