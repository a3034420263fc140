// Hands a reduction of one dense float array, [outer][length][inner], to the SIMD folds.
#pragma once

#include "native/core/folds.h"
#include "native/cpu/strided/spans.h"

namespace batchlin::cpu {

template <class Fold>
constexpr FoldKind kKindOf =
    std::is_same_v<Fold, folds::Largest>          ? FoldKind::Largest
    : std::is_same_v<Fold, folds::Smallest>       ? FoldKind::Smallest
    : std::is_same_v<Fold, folds::LogSumExp>      ? FoldKind::LogSumExp
    : std::is_same_v<Fold, folds::CompensatedSum> ? FoldKind::CompensatedSum
                                                  : FoldKind::Sum;

template <class Fold>
constexpr bool kHasKernel = kKindOf<Fold> != FoldKind::Sum || std::is_same_v<Fold, folds::Sum>;

template <class Fold>
class DenseFold {
 public:
  static bool takes(const ReduceParams& params) {
    const Strided& x = params.inputs[0];
    const int64_t inner = params.steps[0], length = params.length;
    if (inputsOf(params.op) != 1 || !x.data || length == 0 || inner == 0) return false;
    if (x.type != Element::Float32 && x.type != Element::Float64) return false;
    if (inner > 1 && inner * length < kLeastBlock) return false;
    const Axes& axes = params.axes;
    int outerAxes = axes.rank;
    if (inner > 1 && (axes.sizes[--outerAxes] != inner || x.strides[outerAxes] != 1)) return false;
    return outerAxes == 0 ||
           (outerAxes == 1 && (axes.sizes[0] == 1 || x.strides[0] == length * inner));
  }

  DenseFold(const KernelSet& kernels, const ReduceParams& params)
      : kernels_(kernels), x_(params.inputs[0]), length_(params.length), inner_(params.steps[0]) {}

  int64_t perSegment() const {
    return std::max<int64_t>(kTermsPerItem / inner_, kLongestFoldedRow);
  }
  int64_t perGroup() const {
    if (inner_ >= kBatch) return kBatch;
    return std::clamp<int64_t>(kTermsPerItem / (length_ * inner_), 1, kBatch / inner_) * inner_;
  }

  // Gives the states of the outputs over terms [begin, end).
  void operator()(const Span& outputs, int64_t begin, int64_t end, FoldState* states) const {
    if (x_.type == Element::Float32) return fold<float>(outputs, begin, end, states);
    fold<double>(outputs, begin, end, states);
  }

 private:
  static constexpr int64_t kTermsPerItem = 1 << 15;
  static constexpr int64_t kLeastBlock = 32;  // A smaller one costs more to start than to fold.

  template <class T>
  void fold(const Span& outputs, int64_t begin, int64_t end, FoldState* states) const {
    const T* const x = static_cast<const T*>(x_.data);
    if (inner_ == 1 && length_ <= kLongestFoldedRow) {
      alignas(kCacheLine) double values[kBatch], extras[kBatch];
      const Terms<T> rows{x + outputs.first * length_, length_, static_cast<int>(outputs.count),
                          static_cast<int>(length_)};
      kernels_.of<T>().foldRows(kKindOf<Fold>, rows, values, extras);
      for (int i = 0; i < rows.rows; ++i) states[i] = {values[i], extras[i]};
      return;
    }
    int64_t outer = outputs.first / inner_, left = outputs.first % inner_;
    for (int64_t done = 0; done < outputs.count; ++outer, left = 0) {
      const int64_t columns = std::min(inner_ - left, outputs.count - done);
      foldColumns(x + outer * length_ * inner_ + left, columns, begin, end, states + done);
      done += columns;
    }
  }

  // Rows that are shorter than a vector are laid side by side, and their states merged afterwards.
  template <class T>
  void foldColumns(const T* x, int64_t columns, int64_t begin, int64_t end,
                   FoldState* states) const {
    const bool packs = inner_ < kMostLanes && (end - begin) * inner_ >= kLongestFoldedRow;
    const int64_t abreast = packs ? ceilDiv(kMostLanes, inner_) : 1;
    const int64_t rows = packs ? (end - begin) / abreast : end - begin;
    alignas(kCacheLine) double values[kBatch], extras[kBatch];
    kernels_.of<T>().foldColumns(kKindOf<Fold>,
                                 {x + begin * inner_, abreast * inner_, static_cast<int>(rows),
                                  static_cast<int>(abreast * columns)},
                                 values, extras);
    const auto stateOf = [&](int64_t place, int64_t column) {
      const int64_t at = place * columns + column;
      const bool indexes = std::is_base_of_v<folds::Largest, Fold>;
      return FoldState{values[at], indexes ? begin + place + extras[at] * abreast : extras[at]};
    };
    for (int64_t column = 0; column < columns; ++column) {
      FoldState state = stateOf(0, column);
      for (int64_t place = 1; place < abreast; ++place) {
        state = Fold::merge(state, stateOf(place, column));
      }
      for (int64_t k = begin + rows * abreast; k < end; ++k) {
        state = Fold::merge(state, Fold::one(x[k * inner_ + column], k));
      }
      states[column] = state;
    }
  }

  const KernelSet& kernels_;
  const Strided& x_;
  const int64_t length_, inner_;
};

}  // namespace batchlin::cpu
