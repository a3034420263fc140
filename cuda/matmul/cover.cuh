// Slabs of an operand that reach shared memory as the aligned 16-byte words that cover their lines.
//
// So an operand of any alignment moves as fast as an aligned one, and never through L1. Each line
// keeps its place within its first word, and readers pick their elements out one by one. Terms past
// the last arrive as zeros, up to a whole step of the tensor cores. Rows past the last do not
// arrive.
#pragma once

#include <algorithm>
#include <bit>

#include "cuda/matmul/portion.cuh"

namespace batchlin::cuda {

constexpr int kFetchers = 128;  // A whole warpgroup, as only those can give up registers.
constexpr int kFetcherRegisters = 40;

// How the fetchers share the lines of a slab.
struct Covering {
  int wordBits;  // So many threads, as a power of two, go along a line.
  bool spills;   // A line may reach into one word more.
};

struct Coverings {
  Covering left, right;
};

// As copyAsyncPart<16>. A branch around it would cost several instructions.
__device__ __forceinline__ void copyIf(bool wanted, void* to, const void* from, int bytes) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %3, 0;"
      "@p cp.async.cg.shared.global.L2::256B [%0], [%1], 16, %2; }" ::"r"(sharedAddress(to)),
      "l"(from), "r"(bytes), "r"(int{wanted})
      : "memory");
}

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
    const int words = static_cast<int>(ceilDiv(length, kWord));
    const int bits = std::bit_width<unsigned>(words - 1);
    return {bits, !aligned && length + kWord - 1 > kWord << bits};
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
    const int thread = threadIdx.x % kFetchers, words = 1 << covering.wordBits;
    const int lines = operand.alongRows ? rows : terms, length = operand.alongRows ? terms : rows;
    const int padded = operand.alongRows ? rows : terms + kStep - 1 & -kStep;
    const int pitch = operand.alongRows ? kRowPitch : kTermPitch;
    const auto copyWords = [&](int line, int word, auto copy) {
      const int along = word * kWord - shiftOf(first, operand, line);
      copy(elements + line * pitch + word * kWord, first + line * operand.pitch + along,
           min(max(length - along, 0), kWord) * int{sizeof(T)});
    };
    // A thread's lines all start equally far into a word.
    const int own = thread >> covering.wordBits, apart = kFetchers >> covering.wordBits;
    copyWords(own, thread & words - 1, [&](T* to, const T* from, int bytes) {
      const auto forLines = [&](int end, auto bytesOf) {
#pragma unroll 1
        for (int line = own; line < end;) {
#pragma unroll
          for (int i = 0; i < 4;
               ++i, line += apart, to += apart * pitch, from += apart * operand.pitch) {
            copyIf(line < end, to, from, bytesOf(line));
          }
        }
      };
      if (length >= words * kWord && lines == padded) {
        forLines(lines, [](int) { return 16; });
      } else {
        forLines(padded, [&](int line) { return line < lines ? bytes : 0; });
      }
    });
    if (!covering.spills || thread >= padded || shiftOf(first, operand, thread) == 0) return;
    copyWords(thread, words, [&](T* to, const T* from, int bytes) {
      copyAsyncPart<16>(to, from, thread < lines ? bytes : 0);
    });
  }

  // A warp that shifts its float64 columns reads a few rows too many, for sums that it drops.
  static constexpr int kRoom = Rows + (sizeof(T) == 8 ? 3 : 0);

  // The copy engine, which brings some float64 slabs, needs the larger alignment.
  alignas(sizeof(T) == 8 ? 128 : 16) T elements[std::max(kRoom * kRowPitch, kDepth* kTermPitch)];
};

// A portion, and the first elements of its operands.
template <class T>
struct alignas(16) Order : Cut {
  const T *left, *right;
};

// The stages between a block's fetchers and its other threads, each of which arrives to free a
// stage. A portion's last slab, which may be short, comes first.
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
  __device__ static bool isShared(const Cut& portion) {
    return Tile::kRows == Tile::kColumns && portion.oneOperand;
  }

  // Of the slab that comes first.
  __device__ static int leadingTerms(const Cut& portion) {
    return (portion.terms - 1 & kDepth - 1) + 1;
  }

  // All threads of the block call this.
  __device__ void start() {
    if (threadIdx.x < Stages) {
      full[threadIdx.x].init(kFetchers + 1);
      free[threadIdx.x].init(Tile::kThreads);
    }
    __syncthreads();
  }

  // The fetchers' whole work. They call then(portion) once a portion's copies have all started.
  // A whole slab is first offered to takes(side, slab, portion, term, barrier), which may fetch it.
  template <class Takes, class Then>
  __device__ void fill(const MatmulParams& p, const Portions& all, const Coverings& coverings,
                       Takes takes, Then then) {
    Cursor at;
#pragma unroll 1
    for (Rounds rounds(all); rounds.any(); rounds.advance()) {
      if (orders.areDue(rounds)) {
        orders.renew(all, rounds, threadIdx.x % kFetchers, [&](unsigned number) -> Order<T> {
          const Cut cut = sizeof(T) == 8 ? Cut::ofPiece(p, all, number) : Cut(p, all, number);
          return {cut, firstOf<T>(p, all, cut, Side::Left), firstOf<T>(p, all, cut, Side::Right)};
        });
        NamedBarrier<2>::wait(kFetchers / kWarpSize);
      }
      const Order<T>& portion = orders[rounds];
      const T *const a = portion.left, *const b = portion.right;
#pragma unroll 1
      for (int next = 0; next < portion.terms; next += kDepth, at.advance()) {
        const int terms = next == 0 ? leadingTerms(portion) : kDepth;
        const int term = next == 0 ? portion.terms - terms : next - kDepth;
        free[at.index].wait(at.parity ^ 1);
        const auto taken = [&](Side side, auto& slab) {
          return terms == kDepth && takes(side, slab, portion, term, full[at.index]);
        };
        if (!taken(Side::Left, stages[at.index].left)) {
          stages[at.index].left.fetch(a + term * all.left.columnStride, all.left, coverings.left,
                                      portion.rows, terms);
        }
        if (!isShared(portion) && !taken(Side::Right, stages[at.index].right)) {
          stages[at.index].right.fetch(b + term * all.right.columnStride, all.right,
                                       coverings.right, portion.columns, terms);
        }
        full[at.index].arriveAfterCopies();
        // This one vouches for the order.
        if (threadIdx.x % kFetchers == 0) full[at.index].arrive();
      }
      then(portion);
    }
    awaitCopies();
  }

  Orders<Order<T>, Stages> orders;
  struct {
    Left left;
    Right right;
  } stages[Stages];
  PhaseBarrier full[Stages], free[Stages];
};

}  // namespace batchlin::cuda
