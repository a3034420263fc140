// The parameters of the singular value decomposition. The rules at the top of eigh.h hold.
#pragma once

#include <cstdint>

#include "native/core/eigh.h"
#include "native/core/qr_plan.h"
#include "native/core/svd_plan.h"

namespace batchlin {

// A = U diag(s) Vt, with r = min(m, n). U's columns and Vt's rows are orthonormal whatever the
// rank. In each row of Vt the entry of largest magnitude as stored, the first of several, is
// positive.
struct SvdParams {
  const void* a = nullptr;  // [batch][m][n]
  void* u = nullptr;        // [batch][m][full ? m : r]. For values alone, `u` and `vt` are null.
  void* s = nullptr;        // [batch][r], falling, and never negative.
  void* vt = nullptr;       // [batch][full ? n : r][n]
  int32_t* fault = nullptr;
  int64_t batch = 1, m = 1, n = 1;  // At least 1.
  Dtype dtype = Dtype::Float32;
  bool full = false;
  SpectralRoute cpuRoute = SpectralRoute::Panel;
  QrPlan cpuQr;
  SvdPlan plan;  // A GPU's.
  Watch watch;
};

}  // namespace batchlin
