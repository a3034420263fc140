// One matrix as strips (kernels.h), and the steps of QR that each work on one strip.
#pragma once

#include <cstring>

#include "native/cpu/qr/kernels.h"
#include "native/cpu/runtime/float_mode.h"

namespace batchlin::cpu {

// Each strip is followed by its Gram matrix, its square of R, its taus and its columns' scales.
template <class T>
class Strips {
 public:
  // Of `rows` x `columns`, of which `count` are or will be reflectors. It has no memory yet.
  Strips(const QrKernels<T>& kernels, int64_t rows, int64_t columns, int64_t count)
      : kernels_(kernels),
        width_(kernels.width),
        rows_(ceilDiv(rows, kStripRowStep) * kStripRowStep),
        columns_(columns),
        count_(count),
        pitch_((rows_ + 2 * width_ + 2) * width_) {}

  int64_t stripsFor(int64_t columns) const { return ceilDiv(columns, width_); }
  int64_t strips() const { return stripsFor(columns_); }
  int64_t panels() const { return stripsFor(count_); }
  int64_t elements() const { return strips() * pitch_; }
  int64_t stripElements() const { return rows_ * width_; }

  // The same for matrix `index` of those in `memory`.
  Strips in(T* memory, int64_t index) const {
    Strips other = *this;
    other.memory_ = memory + index * elements();
    return other;
  }

  // Takes strip s of [A | B], which have `rows` rows. Says whether its part of A is finite.
  bool gather(int64_t s, const MatrixBatch<const T>& a, int64_t n, const MatrixBatch<const T>& b,
              int64_t rows) const {
    const FloatMode mode(Subnormals::Keep);
    const int64_t left = s * width_, ofA = std::clamp<int64_t>(n - left, 0, width_);
    const int64_t ofB = widthOf(s, columns_) - ofA;
    clear(strip(s), rows, ofA + ofB);
    if (ofA > 0) copy(a.from(0, 0, left), view(strip(s)), rows, ofA);
    if (ofB > 0) copy(b.from(0, 0, left + ofA - n), view(strip(s) + ofA), rows, ofB);
    kernels_.scale(strip(s), rows_, back(s));
    return std::none_of(back(s), back(s) + ofA, [](T x) { return std::isnan(x); });
  }

  // Calls await(p) before it reads the reflectors of strip p.
  template <class Await>
  void factor(int64_t s, Await await) const {
    // Columns are scaled, so this loses nothing.
    const FloatMode mode(Subnormals::Flush);
    for (int64_t p = 0; p < std::min(s, panels()); ++p) {
      await(p);
      kernels_.reflect(panel(p), strip(s) + p * width_ * width_, true);
    }
    if (s < panels()) kernels_.factor(panel(s), square(s));
  }

  void writeR(int64_t s, T* r, int64_t rows) const {
    const FloatMode mode(Subnormals::Keep);
    const int64_t left = s * width_, width = widthOf(s, columns_);
    const T* const scales = back(s);
    for (int64_t p = 0, i = 0; i < rows; ++p) {
      const T* from = p == s ? square(s) : strip(s) + i * width_;
      for (int k = 0; k < width_ && i < rows; ++k, ++i, from += width_) {
        T* const to = r + i * columns_ + left;
        const int64_t zeros = std::clamp<int64_t>(i - left, 0, width);
        std::fill_n(to, zeros, T{0});
        if (zeros == width) continue;
        const T sign = std::copysign(T{1}, tau(p)[k]);
        // Adding 0 leaves no negative zeros.
        for (int64_t j = zeros; j < width; ++j) to[j] = sign * from[j] * scales[j] + 0;
      }
    }
  }

  // Takes strip s of reflectors in LAPACK's form, which have `rows` rows.
  void adopt(int64_t s, const MatrixBatch<const T>& v, const T* taus, int64_t rows) const {
    const FloatMode mode(Subnormals::Keep);
    const StripReflectors<T> own = panel(s);
    const int64_t left = s * width_, below = left + own.count;
    std::fill_n(own.v, own.rows * width_, T{0});
    for (int k = 0; k < own.count; ++k) {
      copy(v.from(0, left + k, left), view(own.v + k * width_), 1, k);
      own.v[k * width_ + k] = 1, own.tau[k] = std::abs(taus[left + k]);
    }
    copy(v.from(0, below, left), view(strip(s) + below * width_), rows - below, own.count);
    kernels_.fillGram(own);
  }

  // The matrix that the reflectors are applied to, and what it starts as.
  struct Target {
    MatrixBatch<T> c;
    int64_t rows, columns;
    bool isRead = false, transposed = false;
    // Unless c is read: dense [count][columns] and upper triangular, or null for the identity. Its
    // rows are negated as those of R are.
    const T* seed = nullptr;
  };

  // Makes strip s of the target, in stripElements() of scratch.
  void reflect(int64_t s, const Target& target, T* scratch) const {
    const FloatMode mode(target.isRead ? Subnormals::Keep : Subnormals::Flush);
    const int64_t left = s * width_, width = widthOf(s, target.columns);
    const MatrixBatch<T> c = target.c.from(0, 0, left);
    clear(scratch, target.isRead ? target.rows : 0, width);
    if (target.isRead) copy(c, view(scratch), target.rows, width);
    for (int64_t i = target.seed ? 0 : left; !target.isRead && i < left + width; ++i) {
      const T sign = i < count_ ? std::copysign(T{1}, tau(i / width_)[i % width_]) : 1;
      if (!target.seed) scratch[i * width_ + i - left] = sign;
      for (int64_t j = 0; target.seed && j < width; ++j) {
        scratch[i * width_ + j] = sign * target.seed[i * target.columns + left + j];
      }
    }
    // In a triangle, a reflector does nothing to the columns before its own.
    const int64_t acting = target.isRead ? panels() : std::min(panels(), s + 1);
    for (int64_t turn = 0; turn < acting; ++turn) {
      const int64_t p = target.transposed ? turn : acting - 1 - turn;
      kernels_.reflect(panel(p), scratch + p * width_ * width_, target.transposed);
    }
    copy(view(scratch), c, target.rows, width);
  }

  // Makes all of Q NaN.
  void spoil() const { *tau(0) = std::numeric_limits<T>::quiet_NaN(); }

 private:
  T* strip(int64_t s) const { return memory_ + s * pitch_; }
  T* gram(int64_t s) const { return strip(s) + stripElements(); }
  T* square(int64_t s) const { return gram(s) + width_ * width_; }
  T* tau(int64_t s) const { return square(s) + width_ * width_; }
  T* back(int64_t s) const { return tau(s) + width_; }
  MatrixBatch<T> view(T* first) const { return {first, width_, 1, 0}; }
  int64_t widthOf(int64_t s, int64_t columns) const {
    return std::min(width_, columns - s * width_);
  }

  StripReflectors<T> panel(int64_t s) const {
    const int64_t top = s * width_;
    return {strip(s) + top * width_, rows_ - top, static_cast<int>(widthOf(s, count_)), gram(s),
            tau(s)};
  }

  // Zeroes at least what lies outside the first rows and columns of a strip.
  void clear(T* strip, int64_t rows, int64_t columns) const {
    std::fill(strip + (columns < width_ ? 0 : rows * width_), strip + stripElements(), T{0});
  }

  static void copy(const MatrixBatch<const T>& from, const MatrixBatch<T>& to, int64_t rows,
                   int64_t columns) {
    const bool byRuns = from.column == 1 && to.column == 1;
    for (int64_t i = 0; i < rows; ++i) {
      const T* const source = from.at + i * from.row;
      T* const row = to.at + i * to.row;
      if (byRuns) std::memcpy(row, source, columns * sizeof(T));
      for (int64_t j = 0; !byRuns && j < columns; ++j) row[j * to.column] = source[j * from.column];
    }
  }

  const QrKernels<T>& kernels_;
  int64_t width_, rows_, columns_, count_, pitch_;
  T* memory_ = nullptr;
};

}  // namespace batchlin::cpu
