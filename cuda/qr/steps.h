// The launches that QR is made of. T is float or double.
//
// An item is one matrix that is factored: a member of the batch, or in a tree one run of its rows.
#pragma once

#include "cuda/common/divisor.h"
#include "cuda/common/geometry.h"
#include "cuda/runtime/context.h"
#include "native/core/qr_job.h"

namespace batchlin::cuda {

template <class T>
constexpr int kTinyQrLimit = 32 / sizeof(T);
template <class T>
constexpr int kMostWarpRows = 256 / sizeof(T);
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

template <class T>
struct SourceColumn {
  const T* first;
  int64_t stride;
};

// [A | B], of which only A's `n` columns are cleared.
template <class T>
struct QrSource {
  MatrixBatch<const T> a, b;
  int64_t n, columns;
  Runs runs;

  __host__ __device__ SourceColumn<T> column(int item, int j) const {
    const MatrixBatch<const T>& from = j < n ? a : b;
    return {runs.find(from, item) + (j < n ? j : j - n) * from.column, from.row};
  }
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

template <class T>
struct FactorStep {
  int items, count;
  QrSource<T> source;
  T* r;  // Dense [items][rRows][columns].
  int64_t rRows;
  int32_t* exponents;  // As in QrJob, but for each item.

  __host__ __device__ T* rOf(int item) const { return r + item * rRows * source.columns; }
  __host__ __device__ int32_t& exponentOf(int item, int column) const {
    return exponents[item * source.columns + column];
  }
};

// What reflectors are applied to: the target as it is, or else the signs of R's rows times the
// identity or times `seed`.
template <class T>
struct ReflectStep {
  int items, count;
  MatrixBatch<T> target;
  int64_t columns;
  Runs runs;
  bool readsTarget = false, transposed = false;
  const T* seed = nullptr;  // Dense [items][count][columns], upper triangular.
};

// tiny.cu
template <class T>
void factorTiny(const Context& context, const QrJob<T>& job);

// warp.cuh. Items are whole members. `q` is as in QrJob.
template <class T>
void factorInWarps(const Context& context, const FactorStep<T>& step, T* q);

// tile_factor.cuh. An item fits one block. `to.v` is null if the reflectors are not wanted.
template <class T>
void factorTiles(const Context& context, const FactorStep<T>& step, const Reflectors<T>& to);
// tile_reflect.cuh. An item takes as many blocks as it needs.
template <class T>
void reflectTiles(const Context& context, const ReflectStep<T>& step, const Reflectors<T>& by);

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

// mending.cu. Fills with NaN the R of each item that is `spoilt`, and so that Q follows, a tau of
// it, unless `taus` is null.
template <class T>
void spoil(const Context& context, const FactorStep<T>& step, const int* spoilt, T* taus,
           int64_t tauMember);
// Brings the Rs of each member's runs to one scale, and writes its exponents.
template <class T>
void alignRuns(const Context& context, const FactorStep<T>& step, int32_t* exponents);

// ends.cu
template <class T>
void packReflectors(const Context& context, const ReflectorJob<T>& job, const Reflectors<T>& to);
template <class T>
void writeIdentity(const Context& context, const ReflectorJob<T>& job);

}  // namespace batchlin::cuda
