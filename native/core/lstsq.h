// The parameters of least squares and the pseudo-inverse. The rules at the top of eigh.h hold.
//
// With A = U diag(s) Vt, a singular value counts if it is greater than `rcond` times the largest.
// The rank is the number that count, whatever the ridge, or -1 if A holds NaN or Inf.
#pragma once

#include <cstdint>

#include "native/core/eigh.h"
#include "native/core/lstsq_plan.h"
#include "native/core/qr_plan.h"
#include "native/core/solve.h"

namespace batchlin {

// X = V diag(s / (s^2 + ridge)) transpose(U) B, over the values that count. NaN or Inf in a column
// of B makes that column of X NaN, and changes neither another column nor the rank. A and each
// column of B may have any scale.
struct LstsqParams {
  int batchRank = 0;
  int64_t batchSizes[kMostBatchAxes] = {};  // The last varies fastest.
  int64_t batch = 1;                        // Their product.
  int64_t m = 1, n = 1;                     // At least 1. Either may be the greater.
  int64_t k = 1;                            // If 0, only ranks are wanted: `b` and `x` are null.
  Broadcast a;                              // [m][n]
  Broadcast b;                              // [m][k]
  void* x = nullptr;                        // [batch][n][k]
  // One for each distinct matrix, in the order in which they lie in `a`.
  int32_t* rank = nullptr;
  int32_t* fault = nullptr;
  Dtype dtype = Dtype::Float32;
  // Finite, and not negative. In float32 they may be out of its range.
  double rcond = 0, ridge = 0;
  SpectralRoute cpuRoute = SpectralRoute::Panel;
  QrPlan cpuQr;
  LstsqPlan plan;  // A GPU's.
  Watch watch;
};

// X = V diag(1 / s) transpose(U), over the values that count.
struct PinvParams {
  const void* a = nullptr;  // [batch][m][n]
  void* x = nullptr;        // [batch][n][m]
  int32_t* fault = nullptr;
  int64_t batch = 1, m = 1, n = 1;  // At least 1.
  Dtype dtype = Dtype::Float32;
  double rcond = 0;
  SpectralRoute cpuRoute = SpectralRoute::Panel;
  QrPlan cpuQr;
  PinvPlan plan;  // A GPU's.
  Watch watch;
};

}  // namespace batchlin
