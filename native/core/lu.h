// Parameters of the LU factorisation, and of what some routes make of it without storing it. As in
// params.h, pointers address the back end's own memory and have had their extents checked.
//
// A pivot is the entry of largest magnitude, and of equals the first in the rows' current order. A
// NaN is larger than any number. A zero pivot eliminates nothing, and the factorisation goes on.
#pragma once

#include <cstdint>

#include "native/core/params.h"

namespace batchlin {

enum class LuRoute { Interleaved, Panel, Thread, Warp, Block, Blocked };

// All but the route and `tensorCores` is of Blocked.
struct LuPlan {
  LuRoute route = LuRoute::Panel;
  int64_t stripRows = 0;     // The tallest panel that strips take.
  int64_t stripThreads = 0;  // A strip's threads take more rows each before they pass this number.
  int64_t sharedRows = 0;    // What each thread block holds of a taller panel.
  int64_t mostBlocks = 1;    // That may share a panel. One that needs more stays in global memory.
  int64_t panelWidth = 0;    // Up to 128, or all of the matrix.
  int64_t outerWidth = 0;    // The columns between two updates of all that remains.
  int64_t batch = 1;         // The most matrices at once, for which the products are planned.
  bool tensorCores = true;
  bool looksAhead = false;  // A panel is factored during the update by the one before.
};

// A matrix with no element as large as this is multiplied by kFaintMatrixScale before it is
// factored, so that elimination does not round among subnormal numbers. `lu` itself never scales.
template <class T>
constexpr T kFaintMatrix = sizeof(T) == 4 ? T(0x1p-63) : T(0x1p-511);
template <class T>
constexpr int kFaintMatrixExponent = sizeof(T) == 4 ? 64 : 512;
template <class T>
constexpr T kFaintMatrixScale = sizeof(T) == 4 ? T(0x1p64) : T(0x1p512);

// Each is [batch], or null.
struct DeterminantResults {
  double *value = nullptr, *sign = nullptr, *logAbs = nullptr;
};

// All but Factor are fused: Panel and Blocked lack them, and the others scale for themselves.
enum class LuGoal { Factor, Solve, Invert, Determinant };

struct LuParams {
  LuGoal goal = LuGoal::Factor;
  const void* a = nullptr;  // [batch][n][n], row-major.
  int32_t* info = nullptr;  // [batch]: 0, or the first pivot, from 1, that is zero or not finite.
  int64_t batch = 1, n = 1;
  Dtype dtype = Dtype::Float32;
  LuPlan plan = {};
  Watch watch = {};

  // Factor.
  void* factor = nullptr;          // Either `a` itself or disjoint from it.
  int32_t* permutation = nullptr;  // [batch][n]
  int32_t* exchanges = nullptr;    // [batch], if wanted: the number of exchanges of rows.
  const void* scales = nullptr;    // [batch], if given: what each matrix is first multiplied by.

  // Solve and Invert. A matrix that fails gives NaN.
  const void* b = nullptr;  // [n][k] for each member. Invert has none.
  int64_t bStride = 0;      // Elements from one member's to the next.
  void* x = nullptr;        // [batch][n][k]; a dense `b` itself, Invert's `a`, or disjoint.
  int64_t k = 0;

  DeterminantResults determinants = {};  // With these there is no `info`.
};

}  // namespace batchlin
