// A thread's share of a symmetric matrix, and the one pass over it that each step of the reduction
// takes.
//
// Rows and columns are dealt out in turn to a square grid of threads, and a thread's i-th is its
// slot i. Of that square it holds a triangle, by words: row i has the words up to the one on the
// diagonal, which the thread across the grid's diagonal holds too. The rows that the reduction ends
// with lie in registers, and the others in shared memory.
#pragma once

#include "cuda/eigh/numbers.cuh"

namespace batchlin::cuda::eigen {

constexpr int kAcross = 16;  // A block is a square of threads.
constexpr int kHolders = kAcross * kAcross;
constexpr int kGroup = 4;  // Slots that a pass takes together.

// A block's entries of a vector, for its rows or for its columns.
template <class T, int Slots>
using Spread = Word<T>[Slots / Word<T>::kSize][kAcross];

// The update that is due is by v and w, and the product is with x.
template <class T, int Slots>
struct StepVectors {
  Spread<T, Slots> v, w, x;
};

// The threads' sums for one word of slots: by rows and by columns, then by the place that they
// belong to, then by the thread across. The odd length keeps both ways free of bank conflicts.
template <class T>
using Partials = Word<T>[2][kAcross][kAcross + 1];

// Where a thread is in its block's square. Lanes 1 apart share their column and lanes 2 apart their
// row, which halves the cost of reading a word of either.
struct Seat {
  int row, column;

  __device__ Seat()
      : row(threadIdx.x / 32 % 4 + threadIdx.x % 2 * 4 + threadIdx.x / 128 * 8),
        column(threadIdx.x / 2 % kAcross) {}
};

template <class T, int Slots, int Kept>
class HeldTile {
 public:
  static constexpr int kWord = Word<T>::kSize, kGroupWords = kGroup / kWord;

  __host__ __device__ static constexpr int wordsBefore(int slot) {
    const int whole = slot / kWord;
    return kWord * whole * (whole + 1) / 2 + slot % kWord * (whole + 1);
  }

  // `spilled` has room for each thread's words past the first Kept.
  __device__ explicit HeldTile(Word<T>* spilled) : spilled_(spilled + threadIdx.x) {}

  // entry(slot of the row, slot of the column) gives each number of the first `groups`.
  template <class Entry>
  __device__ __forceinline__ void fill(int groups, Entry entry) {
    forWords(groups, [&](int i, int j) {
      Word<T> word;
#pragma unroll
      for (int e = 0; e < kWord; ++e) word.v[e] = entry(i, j * kWord + e);
      set(i, j, word);
    });
  }

  // Calls use(slot of the row, slot of the column, number).
  template <class Use>
  __device__ __forceinline__ void empty(int groups, Use use) const {
    forWords(groups, [&](int i, int j) {
      const Word<T> word = get(i, j);
#pragma unroll
      for (int e = 0; e < kWord; ++e) use(i, j * kWord + e, word.v[e]);
    });
  }

  // Subtracts v transpose(w) + w transpose(v), and multiplies by x. Gives the thread's share of
  // transpose(x) A x.
  __device__ __forceinline__ T sweep(int groups, const StepVectors<T, Slots> (&sides)[2], Seat seat,
                                     Partials<T>* partials) {
    Word<T> byColumn[Slots / kWord] = {};
    T form = 0;
#pragma unroll
    for (int group = 0; group < Slots / kGroup; ++group) {
      if (group >= groups) break;
      Operands rows[kGroupWords];
      Word<T> byRow[kGroupWords] = {};
#pragma unroll
      for (int r = 0; r < kGroupWords; ++r) rows[r] = {sides[0], group * kGroupWords + r, seat.row};
#pragma unroll
      for (int j = 0; j < Slots / kWord; ++j) {
        if (j >= (group + 1) * kGroupWords) continue;
        const Operands columns{sides[1], j, seat.column};
#pragma unroll
        for (int r = 0; r < kGroupWords; ++r) {
          const int own = group * kGroupWords + r;
          if (j > own) continue;
          // What lies off the diagonal counts twice.
          if (j == own) form = addProducts(form, rows[r].x, byRow[r]);
          sweepSquare(own, j, rows[r], columns, byRow[r], byColumn[j]);
          if (j < own) continue;
          form = addProducts(form, rows[r].x, byRow[r]);
          partials[own][0][seat.row][seat.column] = byRow[r];
        }
      }
    }
#pragma unroll
    for (int j = 0; j < Slots / kWord; ++j) {
      if (j < groups * kGroupWords) partials[j][1][seat.column][seat.row] = byColumn[j];
    }
    return form;
  }

  template <int From = 0, int To = Slots>
  __device__ __forceinline__ void copyRow(int slot, Spread<T, Slots>& to, int column) const {
    constexpr int kMiddle = (From + To) / 2;
    if constexpr (To - From == 1) {
#pragma unroll
      for (int j = 0; j <= From / kWord; ++j) to[j][column] = get(From, j);
    } else if (slot < kMiddle) {
      copyRow<From, kMiddle>(slot, to, column);
    } else {
      copyRow<kMiddle, To>(slot, to, column);
    }
  }

 private:
  struct Operands {
    Word<T> v, w, x;

    Operands() = default;
    __device__ Operands(const StepVectors<T, Slots>& side, int word, int place)
        : v(side.v[word][place]), w(side.w[word][place]), x(side.x[word][place]) {}
  };

  __device__ __forceinline__ Word<T> get(int i, int j) const {
    const int index = wordsBefore(i) + j;
    if (index < Kept) return kept_[index];
    return spilled_[(index - Kept) * kHolders];
  }

  __device__ __forceinline__ void set(int i, int j, const Word<T>& word) {
    const int index = wordsBefore(i) + j;
    if (index < Kept) kept_[index] = word;
    if (index >= Kept) spilled_[(index - Kept) * kHolders] = word;
  }

  template <class Use>
  __device__ __forceinline__ static void forWords(int groups, Use use) {
#pragma unroll
    for (int i = 0; i < Slots; ++i) {
      if (i % kGroup == 0 && i / kGroup >= groups) break;
#pragma unroll
      for (int j = 0; j < Slots / kWord; ++j) {
        if (j <= i / kWord) use(i, j);
      }
    }
  }

  // The rows of word `own` by the columns of word j.
  __device__ __forceinline__ void sweepSquare(int own, int j, const Operands& rows,
                                              const Operands& columns, Word<T>& byRow,
                                              Word<T>& byColumn) {
    Word<T> square[kWord];
#pragma unroll
    for (int r = 0; r < kWord; ++r) square[r] = get(own * kWord + r, j);
#pragma unroll
    for (int r = 0; r < kWord; ++r) {
#pragma unroll
      for (int e = 0; e < kWord; ++e) {
        T& a = square[r].v[e];
        a = fma(-rows.v.v[r], columns.w.v[e], fma(-rows.w.v[r], columns.v.v[e], a));
        byRow.v[r] = fma(a, columns.x.v[e], byRow.v[r]);
        if (j < own) byColumn.v[e] = fma(a, rows.x.v[r], byColumn.v[e]);
      }
      set(own * kWord + r, j, square[r]);
    }
  }

  Word<T> kept_[Kept];
  Word<T>* const spilled_;
};

}  // namespace batchlin::cuda::eigen
