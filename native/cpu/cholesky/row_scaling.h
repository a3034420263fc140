// Scales the rows of a matrix that lie near underflow, and scales its factor back.
//
// With D diagonal, the factor of DAD is DL. D holds powers of two, so neither step rounds anything
// that matters. kernels/interleaved.h does the same on vectors.
#pragma once

#include <cstdint>
#include <vector>

#include "native/cpu/kernels/kernels.h"
#include "native/cpu/runtime/float_mode.h"

namespace batchlin::cpu {

template <class T>
class RowScaling {
 public:
  // Where a row needs it, writes the triangle of DAD to `factor`, which may be `a`.
  RowScaling(const T* a, T* factor, int64_t n, bool upper)
      : input_(a), factor_(factor), n_(n), upper_(upper) {
    for (int64_t i = 0; i < n; ++i) {
      if (!(a[i * n + i] < kLeastDiagonal<T>)) continue;
      scales_.resize(n, 1);
      scales_[i] = kRowScale<T>;
    }
    if (scales_.empty()) return;
    forTriangle([&](int64_t at, T row, T column) { factor[at] = a[at] * row * column; });
    input_ = factor;
  }

  // The matrix to factor.
  const T* input() const { return input_; }

  // Turns the factor of DAD into that of A.
  void undo() const {
    if (scales_.empty()) return;
    forTriangle([&](int64_t at, T row, T column) { factor_[at] /= upper_ ? column : row; });
  }

 private:
  // Calls `visit` with each element's offset and the scales of its row and column.
  template <class Visit>
  void forTriangle(Visit visit) const {
    const FloatMode mode(Subnormals::Keep);
    for (int64_t i = 0; i < n_; ++i) {
      for (int64_t j = upper_ ? i : 0; j < (upper_ ? n_ : i + 1); ++j) {
        visit(i * n_ + j, scales_[i], scales_[j]);
      }
    }
  }

  const T* input_;
  T* factor_;
  int64_t n_;
  bool upper_;
  std::vector<T> scales_;  // Empty if all are 1.
};

}  // namespace batchlin::cpu
