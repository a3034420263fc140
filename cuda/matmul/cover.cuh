// Slabs of an operand that reach shared memory as the aligned 16-byte words that cover their lines.
//
// So an operand of any alignment moves as fast as an aligned one, and never through L1. Each line
// keeps its place within its first word, and readers pick their elements out one by one. Terms past
// the last arrive as zeros, up to a whole step of the tensor cores. Rows past the last do not
// arrive.
#pragma once

#include <algorithm>

#include "cuda/matmul/portion.cuh"
#include "cuda/product/copy_word.cuh"

namespace batchlin::cuda {

constexpr int kFetchers = 128;  // A whole warpgroup, as only those can give up registers.

// How the fetchers share the lines of a slab.
struct Covering {
  Divisor words;  // Of a line.
  int linesAtOnce;
  bool aligned;  // Every line starts on a word.
};

struct Coverings {
  Covering left, right;
};

template <class T, int Rows>
struct CoveredSlab {
  static constexpr int kWord = 16 / sizeof(T);
  static constexpr int kStep = sizeof(T) == 2 ? 16 : 8, kSteps = 4, kDepth = kSteps * kStep;
  // The padding has room for the extra word, and spares aligned lines any bank conflicts.
  static constexpr int kRowPitch = kDepth + (sizeof(T) == 2 ? 8 : 4);
  static constexpr int kTermPitch = Rows + (sizeof(T) == 8 ? 4 : 8);

  static Covering coveringOf(const LinedOperand& operand, int tileRows, int64_t k) {
    const auto whole = [](int64_t elements) { return elements % kWord == 0; };
    const bool aligned = reinterpret_cast<uintptr_t>(operand.data) % 16 == 0 &&
                         whole(operand.pitch) && std::ranges::all_of(operand.batchStrides, whole);
    const int64_t length = operand.alongRows
                               ? std::clamp<int64_t>(ceilDiv(k, kStep) * kStep, kStep, kDepth)
                               : std::min<int64_t>(operand.rows, tileRows);
    const int words = static_cast<int>(ceilDiv(length + (aligned ? 0 : kWord - 1), kWord));
    return {Divisor(words), kFetchers / words, aligned};
  }

  // How far into its word a line starts. That is the same in each slab, and eight lines on.
  __device__ static int shiftOf(const T* first, const LinedOperand& operand, int line) {
    return (static_cast<unsigned>(reinterpret_cast<uintptr_t>(first) / sizeof(T)) +
            line * static_cast<unsigned>(operand.pitch)) %
           kWord;
  }

  // `first` is the portion's first element.
  __device__ static int placeOf(const T* first, const LinedOperand& operand, bool alongRows,
                                int row, int term) {
    return alongRows ? row * kRowPitch + term + shiftOf(first, operand, row)
                     : term * kTermPitch + row + shiftOf(first, operand, term);
  }

  // All fetchers call this, to start the copies of `rows` rows and `terms` terms from `first`.
  __device__ void fetch(const T* first, const LinedOperand& operand, const Covering& covering,
                        int rows, int terms) {
    const auto [firstLine, word] = covering.words.divide(threadIdx.x % kFetchers);
    if (firstLine >= covering.linesAtOnce) return;
    const int lines = operand.alongRows ? rows : terms;
    const int rest = ((operand.alongRows ? terms : rows) - word * kWord) * int{sizeof(T)};
    const int pitch = operand.alongRows ? kRowPitch : kTermPitch, apart = covering.linesAtOnce;
    const T* from = first + firstLine * operand.pitch + word * kWord;
    T* to = elements + firstLine * pitch + word * kWord;
    int line = firstLine;
    const auto copyLines = [&](int end, auto copy) {
#pragma unroll 4
      for (; line < end; line += apart, to += apart * pitch, from += apart * operand.pitch) copy();
    };
    if (covering.aligned && rest >= 16) {
      copyLines(lines, [&] { copyAsyncPart<16>(to, from, 16); });
    } else {
      copyLines(lines, [&] {
        const int shift = reinterpret_cast<uintptr_t>(from) % 16;
        copyAsyncPart<16>(to, reinterpret_cast<const std::byte*>(from) - shift,
                          min(max(rest + shift, 0), 16));
      });
    }
    if (operand.alongRows) return;
#pragma unroll 1
    for (; line < (terms + kStep - 1 & -kStep); line += apart, to += apart * pitch) {
      copyAsyncPart<16>(to, first - shiftOf(first, operand, 0), 0);
    }
  }

  alignas(16) T elements[std::max(Rows * kRowPitch, kDepth* kTermPitch)];
};

// The stages between a block's fetchers and its other warps, which free a stage by `readers`
// arrivals. A portion's last slab, which may be short, comes first.
template <class T, class Tile, int Stages>
struct CoveredRing {
  using Left = CoveredSlab<T, Tile::kRows>;
  using Right = CoveredSlab<T, Tile::kColumns>;
  using Cursor = RingCursor<Stages>;
  static constexpr int kDepth = Left::kDepth;

  static Coverings coveringsOf(const MatmulParams& p, const Portions& all) {
    return {Left::coveringOf(all.left, all.height, p.k),
            Right::coveringOf(all.right, all.width, p.k)};
  }

  // Whether the left slab serves as both operands.
  __device__ static bool isShared(const Portion<Tile>& portion) {
    return Tile::kRows == Tile::kColumns && portion.oneOperand;
  }

  // Of the slab that comes first.
  __device__ static int leadingTerms(const Portion<Tile>& portion) {
    return (portion.terms - 1 & kDepth - 1) + 1;
  }

  // All threads of the block call this.
  __device__ void start(int readers) {
    if (threadIdx.x < Stages) {
      full[threadIdx.x].init(kFetchers);
      free[threadIdx.x].init(readers);
    }
    __syncthreads();
  }

  // The fetchers' whole work. They call then(portion) once a portion's copies have all started.
  template <class Then>
  __device__ void fill(const MatmulParams& p, const Portions& all, const Coverings& coverings,
                       Then then) {
    Cursor at;
#pragma unroll 1
    for (Rounds rounds(all); rounds.any(); rounds.advance()) {
      const Portion<Tile> portion(p, all, rounds.number());
      const T* const a = firstOf<T>(p, all, portion, Side::Left);
      const T* const b = firstOf<T>(p, all, portion, Side::Right);
#pragma unroll 1
      for (int next = 0; next < portion.terms; next += kDepth, at.advance()) {
        const int terms = next == 0 ? leadingTerms(portion) : kDepth;
        const int term = next == 0 ? portion.terms - terms : next - kDepth;
        free[at.index].wait(at.parity ^ 1);
        stages[at.index].left.fetch(a + term * all.left.columnStride, all.left, coverings.left,
                                    portion.rows, terms);
        if (!isShared(portion)) {
          stages[at.index].right.fetch(b + term * all.right.columnStride, all.right,
                                       coverings.right, portion.columns, terms);
        }
        full[at.index].arriveAfterCopies();
      }
      then(portion);
    }
    awaitCopies();
  }

  struct {
    Left left;
    Right right;
  } stages[Stages];
  PhaseBarrier full[Stages], free[Stages];
};

}  // namespace batchlin::cuda
