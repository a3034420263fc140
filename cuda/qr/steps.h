// The launches that QR is made of. T is float or double.
//
// An item is one matrix that is factored: a member of the batch, or in a tree one run of its rows.
#pragma once

#include "cuda/common/divisor.h"
#include "cuda/common/geometry.h"
#include "cuda/runtime/context.h"
#include "native/core/qr_job.h"

namespace batchlin::cuda {

constexpr int kTinyQrLimit = 8;
constexpr int kMostTileThreads = 512;
// A thread holds kTileGroups words of 16 bytes from each of kQuad columns.
constexpr int kQuad = 4, kTileGroups = 4;
template <class T>
constexpr int kWordOf = 16 / sizeof(T);
template <class T>
constexpr int kMostTileRows = kMostTileThreads* kTileGroups* kWordOf<T>;

// Panels are multiples of the first, up to the second.
constexpr int kPanelStep = 32, kWidestPanel = 128;

// How members of `total` rows are cut into items of `rows`. A member's last ends in zeros.
struct Runs {
  int64_t rows, total;
  Divisor perMember;

  static Runs whole(int64_t rows) { return {rows, rows, Divisor()}; }
  static Runs of(int64_t rows, int64_t total) {
    return {rows, total, Divisor((total + rows - 1) / rows)};
  }

  __host__ __device__ int64_t rowsOf(int item) const {
    const int64_t left = total - perMember.divide(item).rest * rows;
    return left < rows ? left : rows;
  }
  template <class T>
  __host__ __device__ T* find(const MatrixBatch<T>& matrices, int item) const {
    const auto [member, run] = perMember.divide(item);
    return matrices.at + member * matrices.member + run * rows * matrices.row;
  }
};

// [A | B], of which only A's `n` columns are cleared.
template <class T>
struct QrSource {
  MatrixBatch<const T> a, b;
  int64_t n, columns;
  Runs runs;
};

// Each item's reflectors as whole columns, with their zeros and ones. tau is never negative, so its
// sign bit is free to say that this row of R, and this column of Q, are negated.
template <class T>
struct Reflectors {
  T* v;  // Columns start on words, and have zeros from the last row to a word's end.
  int64_t pitch, member;
  T* tau;
  int64_t tauMember;

  // From this row and column on.
  Reflectors from(int64_t k) const {
    return {v + k * pitch + k, pitch, member, tau + k, tauMember};
  }
};

// Zeroed words through which the blocks of an item speak.
struct QrFlags {
  int* ready;  // For each kQuad columns, or in a long panel for each column.
  int64_t member;
  int* spoilt;  // For each item: A is not finite.
};

template <class T>
struct FactorStep {
  int items, count;
  QrSource<T> source;
  Reflectors<T> reflectors;  // Null if they are not wanted, which needs an item in one block.
  MatrixBatch<T> r;          // Row-major, one for each item.
  int64_t rRows;
  QrFlags flags;  // Needed unless an item is in one block.
  // For each column of each member. Without `magnitudes`, each item measures its own.
  const unsigned* magnitudes = nullptr;
  int32_t* exponents = nullptr;  // As in QrJob.

  // Where a column's entry is in those two.
  __host__ __device__ int64_t entryOf(int item, int64_t column) const {
    return source.runs.perMember.quotient(item) * source.columns + column;
  }
};

// What reflectors are applied to: the target as it is, or else the signs of R's rows times the
// identity or times `seed`.
template <class T>
struct ReflectStep {
  int items, count;
  Reflectors<T> reflectors;
  MatrixBatch<T> target;
  int64_t columns;
  Runs runs;
  bool readsTarget = false, transposed = false;
  const T* seed = nullptr;  // Dense [items][count][columns], upper triangular.
};

// tiny.cu
template <class T>
void factorTiny(const Context& context, const QrJob<T>& job);

// tile_factor.cuh and tile_reflect.cuh. An item takes as many blocks of up to `threads` as it
// needs.
template <class T>
void factorTiles(const Context& context, const FactorStep<T>& step, int threads);
template <class T>
void reflectTiles(const Context& context, const ReflectStep<T>& step, int threads);

// long_panel.cu. The source is step.reflectors, scaled already.
template <class T>
void factorLongPanel(const Context& context, const FactorStep<T>& step);

// weights.cu. From transpose(V) V and transpose(V) C, makes in place of the latter the Y for which
// the reflectors take C to C - V Y. Both are row-major, with `width` rows.
template <class T>
struct WeightsStep {
  int items, width;
  int64_t columns;
  MatrixBatch<const T> gram;
  MatrixBatch<T> sums;
  const T* tau;
  int64_t tauMember;
  bool transposed;
};

template <class T>
void solveWeights(const Context& context, const WeightsStep<T>& step);

// ends.cu. `magnitudes` starts as zeros.
template <class T>
void measureColumns(const Context& context, const FactorStep<T>& step, unsigned* magnitudes);
// The blocked route works on scaled columns, in the place of their reflectors.
template <class T>
void gatherScaled(const Context& context, const FactorStep<T>& step);

// The widths of the diagonal blocks of R that panels wrote: kPanelStep before column `longEnd`.
struct PanelWidths {
  int width, longEnd;
};

template <class T>
void finishR(const Context& context, const FactorStep<T>& step, PanelWidths widths);
// Fills R with NaN where flags.spoilt says so. As finishR, it spoils Q through the first tau.
template <class T>
void spoilR(const Context& context, const FactorStep<T>& step);
template <class T>
void packReflectors(const Context& context, const ReflectorJob<T>& job, const Reflectors<T>& to);
// Writes to whole items what a step that does not read its target starts from.
template <class T>
void seedTarget(const Context& context, const ReflectStep<T>& step);
// Copies dense, whole items to the step's target.
template <class T>
void joinRuns(const Context& context, const ReflectStep<T>& step, const T* from);

}  // namespace batchlin::cuda
