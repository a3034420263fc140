// The launchers behind LU. Each refuses a shape that it cannot take.
#pragma once

#include "cuda/common/geometry.h"
#include "cuda/matmul/block_product.h"
#include "native/core/lu.h"

namespace batchlin::cuda {

// Any goal, for n up to 4 and up to 32.
void luByThreads(const Context& context, const LuParams& params);
void luByWarps(const Context& context, const LuParams& params);

constexpr int kPanelWidth = 32;
template <class T>
constexpr int kLargestWholeLu = 512 / sizeof(T);
template <class T>
constexpr int kMostPanelRows = 4096 / sizeof(T);

// What a panel did to the rows, for one of its own top rows. Both are rows of the matrix.
struct alignas(8) RowMove {
  int source;  // Where the pivot row that is now here came from.
  int target;  // Where the row that was here has gone.
};

// Matrices that are being factored, and what is known of them so far.
template <class T>
struct LuBatch {
  T* factor;
  int32_t *permutation, *info, *exchanges;  // The first panel starts these. The last may be null.
  RowMove* moves;                           // [batch][n]
  int64_t batch;
  int n;

  __host__ __device__ T* at(int64_t member, int row, int column) const {
    return factor + (member * n + row) * n + column;
  }
  Block<T> block(int row, int column) const { return {at(0, row, column), n, 1, int64_t{n} * n}; }

  // For one thread of a panel from column `left`. `failed` counts from 1 within it.
  __device__ void report(int64_t member, int left, int failed, int exchanged) const {
    if (left == 0 || (failed != 0 && info[member] == 0)) info[member] = failed ? left + failed : 0;
    if (exchanges) exchanges[member] = (left == 0 ? 0 : exchanges[member]) + exchanged;
  }
};

// A thread block to a matrix, for n up to kLargestWholeLu. `scales` may be null.
template <class T>
void factorWhole(const Context& context, const LuBatch<T>& batch, const T* a, const T* scales);

// These factor the panel whose corner is (left, left), and move its rows within its own columns.
// The first two hold it in registers: one thread block, or as many as hold `blockRows` rows each.
// `mail` is zeros before a matrix's first panel, and has mailBytes() for each block of that panel.
template <class T>
void factorPanel(const Context& context, const LuBatch<T>& batch, int left);
template <class T>
void factorSharedPanel(const Context& context, const LuBatch<T>& batch, int left, int blockRows,
                       void* mail);
template <class T>
void factorPanelInMemory(const Context& context, const LuBatch<T>& batch, int left);

template <class T>
constexpr size_t mailBytes() {
  return 2 * kPanelWidth * 2 * sizeof(T);
}

struct Span {
  int begin, end;

  __host__ __device__ int size() const { return end - begin; }
};

constexpr int kMostSolvedRows = 128;

// Applies the moves of the panels in `pivots` to the other columns of `columns`, unless they are
// `moved` already. With `solves`, the pivot rows right of those panels then become rows of U.
struct RowWork {
  Span pivots, columns;
  bool moved, solves;
};

template <class T>
void finishRows(const Context& context, const LuBatch<T>& batch, const RowWork& work);

template <class T>
void copyScaled(const Context& context, const LuBatch<T>& batch, const T* a, const T* scales);

// factor[rows][columns] -= factor[rows][terms] factor[terms][columns], without tensor cores.
template <class T>
void updatePlainly(const Context& context, const LuBatch<T>& batch, Span rows, Span columns,
                   Span terms);

}  // namespace batchlin::cuda
