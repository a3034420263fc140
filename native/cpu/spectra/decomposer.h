// The SVD of one matrix at a time: a bidiagonal form, and divide and conquer.
//
// It works on the matrix or its transpose, whichever is the taller. If that is much taller than it
// is wide, a QR comes first and the rest is done to R.
#pragma once

#include "native/core/qr_plan.h"
#include "native/cpu/spectra/divide.h"
#include "native/cpu/spectra/reduction.h"

namespace batchlin::cpu::spectra {

struct SvdShape {
  int64_t m, n;
  bool vectors, full = false;
  QrPlan qr = {};
};

// Brings a matrix within a range in which its QR has neither overflow nor subnormal numbers.
template <class T>
class Tamed {
 public:
  // `at` is then the matrix itself, or a copy that was divided by `unit`; or null for NaN or Inf.
  Tamed(Context& context, const T* a, int64_t elements);

  const T* at = nullptr;
  PowerOfTwo<T> unit;

 private:
  std::optional<Workspace<T>> copy_;
};

template <class T>
class Decomposer {
 public:
  Decomposer(Context& context, const SvdShape& shape);

  // The arrays are as in SvdParams. Says whether it has converged.
  bool solve(const T* a, T* u, T* s, T* vt, const Watch& watch);

 private:
  PowerOfTwo<T> load(MatrixBatch<const T> tall, PowerOfTwo<T> unit);
  void transform(const Watch& watch);
  void storeLong(MatrixBatch<T> to, const Watch& watch);
  void store(T* u, T* vt, const Watch& watch);

  Context& context_;
  const SvdShape shape_;
  const bool wide_;
  const int64_t long_, short_;
  const bool firstQr_;
  const int64_t height_, count_;  // Of what is reduced; the number of long vectors.
  Bidiagonal<T> reduction_;
  Divider<T> divider_;
  const Workspace<T> q_, r_;
  const Sheet<T> longs_, shorts_;  // The vectors of what is reduced, as rows, in order.
};

}  // namespace batchlin::cpu::spectra
