// The parameters of the symmetric eigenproblem. As in params.h, pointers address the back end's own
// memory, are aligned to their element and no further, and have had their extents checked.
//
// These hold here, in svd.h and in lstsq.h:
// - All floating arrays of a call have its type, are dense and row-major, and are disjoint.
// - Every output is written whole, and no input is changed.
// - Any finite scale is as accurate as any other. Only a result that is out of range overflows.
// - A matrix with NaN or Inf makes all its results NaN, at once. That is no fault.
// - A matrix whose iteration reaches its limit sets `*fault` to 1, which fails the call.
// - A member's bits depend on its own data, its sizes and the plan, and not on its place in the
//   batch or on the batch's size, which in a stream is smaller than the one that was planned.
#pragma once

#include <cstdint>

#include "native/core/eigh_plan.h"
#include "native/core/params.h"

namespace batchlin {

// The CPU's routes for eigh, svd, lstsq and pinv: a matrix in each SIMD lane, or one at a time.
enum class SpectralRoute { Interleaved, Panel };

struct EighParams {
  const void* a = nullptr;  // [batch][n][n], of which only one triangle is read.
  void* values = nullptr;   // [batch][n], rising.
  // [batch][n][n], or null for values alone. Column j has norm 1 and goes with values[j]. Its entry
  // of largest magnitude as stored, the first of several, is positive.
  void* vectors = nullptr;
  int32_t* fault = nullptr;
  int64_t batch = 1, n = 1;  // At least 1.
  Dtype dtype = Dtype::Float32;
  bool upper = false;
  SpectralRoute cpuRoute = SpectralRoute::Panel;
  EighPlan plan;  // A GPU's.
  Watch watch;
};

}  // namespace batchlin
