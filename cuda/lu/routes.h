// The launchers behind LU. Each refuses a shape that it cannot take.
#pragma once

#include "cuda/common/geometry.h"
#include "cuda/matmul/block_product.h"
#include "native/core/lu.h"

namespace batchlin::cuda {

// Any goal, for n up to 12 (in float64 8) and up to 32.
void luByThreads(const Context& context, const LuParams& params);
void luByWarps(const Context& context, const LuParams& params);
// Any but Invert, for n up to 192, if the matrix fits shared memory.
void luByBlocks(const Context& context, const LuParams& params);

struct Span {
  int begin, end;

  __host__ __device__ int size() const { return end - begin; }
};

// What a panel did to the rows. Both are rows of the matrix.
struct alignas(8) RowMove {
  int source;  // Where the row that is now here came from.
  int target;  // Where the row that was here has gone.
};

// Matrices that are being factored, and what is known of them so far.
template <class T>
struct LuBatch {
  T* factor;
  int32_t *permutation, *info, *exchanges;  // The first panel starts these. The last may be null.
  RowMove* moves;  // [batch][n], for at least the pivot rows of the latest panel.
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

// Where the matrices are read, which may be their factors' place, and what they are multiplied by.
template <class T>
struct LuSource {
  const T* a = nullptr;
  const T* scales = nullptr;

  __device__ T scaleOf(int64_t member) const { return scales ? scales[member] : 1; }
};

// Any n, by the launchers below.
template <class T>
void factorBlocked(const Context& context, const LuBatch<T>& batch, const LuSource<T>& source,
                   const LuPlan& plan, const Watch& watch);

constexpr int kMostStripThreads = 256, kMostThreadRows = 16;
constexpr int kHeadingWords = 8;

// Words of 16 bytes. For each group of as many steps as a word has elements, there is a heading and
// then a word for each row. Before the first panel, whose stamp is true, all of it is zeros.
struct StripMail {
  std::byte* words = nullptr;
  unsigned* tickets = nullptr;
  int64_t memberWords = 0, groupWords = 0;
  bool stamp = false;
};

// Between them, these two factor some columns from their diagonal down, and move the rows within
// them. `threadRows` is 2, 4, 8 or 16, and no more than for the panel before.
template <class T>
void factorStrips(const Context& context, const LuBatch<T>& batch, const LuSource<T>& source,
                  Span columns, const StripMail& mail, int threadRows);
template <class T>
void placeMultipliers(const Context& context, const LuBatch<T>& batch, Span columns,
                      const StripMail& mail);

constexpr int kNarrowWidth = 32;
template <class T>
constexpr int kMostSharedRows = 4096 / sizeof(T);

// The same for kNarrowWidth columns from `left`: in the registers of as many thread blocks as hold
// `blockRows` rows each, or in memory. `letters` is zeros before a matrix's first panel, and has
// letterBytes() for each block of that panel.
template <class T>
void factorSharedPanel(const Context& context, const LuBatch<T>& batch, int left, int blockRows,
                       void* letters);
template <class T>
void factorPanelInMemory(const Context& context, const LuBatch<T>& batch, int left);

template <class T>
constexpr size_t letterBytes() {
  return 2 * kNarrowWidth * 2 * sizeof(T);
}

constexpr int kMostSolvedRows = 128;

// With `moves`, the moves of the panel `pivots` are made in all other columns, and `solved` starts
// right after it. The pivot rows of `solved` then become rows of U. All of these spans are whole
// narrow panels, unless they end the matrix.
struct RowWork {
  Span pivots, solved;
  bool moves;
};

template <class T>
void finishRows(const Context& context, const LuBatch<T>& batch, const RowWork& work);

// The columns from `left` on.
template <class T>
void copyScaled(const Context& context, const LuBatch<T>& batch, const LuSource<T>& source,
                int left);

// factor[rows][columns] -= factor[rows][terms] factor[terms][columns], without tensor cores.
template <class T>
void updatePlainly(const Context& context, const LuBatch<T>& batch, Span rows, Span columns,
                   Span terms);

}  // namespace batchlin::cuda
