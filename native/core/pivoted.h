// The parameters of Cholesky with diagonal pivoting. As in params.h, pointers address the back
// end's own memory, are aligned to their element and no further, and have had their extents
// checked.
#pragma once

#include <cstdint>

#include "native/core/params.h"
#include "native/core/shared.h"

namespace batchlin {

// In the order of PIVOTED_ROUTES in lib/plan/pivoted.ts.
enum class PivotedRoute { Interleaved, Panel, Warp, Block, Grid };

// Step k picks the row with the largest remaining diagonal element, the first of equals, and forms
// column k. A member that is not finite gets a factor of NaN, the identity permutation and rank -1.
struct PivotedParams {
  int64_t batch = 1, n = 1;        // Each at least 1.
  int64_t columns = 0;             // May be more than n.
  const void* a = nullptr;         // [batch][n][n]. Values come from one triangle.
  void* factor = nullptr;          // [batch][n][columns], zeros past the rank.
  int32_t* permutation = nullptr;  // [batch][n]: the pivots in turn, then the other rows, rising.
  int32_t* rank = nullptr;         // [batch]
  Dtype dtype = Dtype::Float32;
  double tolerance = 0;  // From 0 to 1.
  bool upper = false;
  bool checkFinite = true;  // Look at all of `a`, and not only at what the steps use.
  PivotedRoute route = PivotedRoute::Panel;
  int threads = 0;  // Block and Grid: of a thread block.
  int blocks = 0;   // Grid: for each matrix.
  Watch watch;

  BATCHLIN_SHARED int steps() const { return static_cast<int>(columns < n ? columns : n); }

  // Where element (i, j) of the symmetric matrix is read.
  template <class Index>
  BATCHLIN_SHARED Index placeOf(Index i, Index j) const {
    return (i < j) == upper ? i * static_cast<Index>(n) + j : j * static_cast<Index>(n) + i;
  }
};

// A matrix whose largest diagonal element is below 1 / kPivotedLift is worked on times its square,
// so that no product that matters underflows. Large ones need nothing: no sum passes the diagonal.
template <class T>
constexpr T kPivotedLift = static_cast<T>(sizeof(T) == 4 ? 0x1p40 : 0x1p300);

}  // namespace batchlin
