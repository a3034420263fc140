// A float32 or float64 operand of a product, on its way through shared memory in slabs of a few
// terms. What lies past the operand's edges arrives as zeros.
//
// A slab keeps the orientation that the operand has in global memory, so that both move by 16-byte
// words. Loads of fragments are kept free of bank conflicts by padding long lines, and by permuting
// the terms of short ones.
#pragma once

#include "cuda/product/copy_word.cuh"
#include "cuda/product/mma_tile.cuh"

namespace batchlin::cuda {

// `Rows` rows of `Depth` terms, which `Threads` threads fetch together. All are powers of two.
template <class T, int Rows, int Depth, int Threads>
struct SlabShape {
  using Element = T;
  static constexpr int kRows = Rows, kDepth = Depth, kThreads = Threads;
  static constexpr int kWord = 16 / sizeof(T);
  static constexpr int kElements = Depth * (Rows + 2 * kWord);
  static_assert(Rows <= Threads && Depth <= Threads);
};

// With AlongRows the terms of a row are adjacent in memory, and otherwise the rows.
template <class Shape, bool AlongRows>
struct SlabLayout {
  static constexpr int kLines = AlongRows ? Shape::kRows : Shape::kDepth;
  static constexpr int kLength = AlongRows ? Shape::kDepth : Shape::kRows;
  static constexpr int kPitch = kLength + (AlongRows ? 0 : 2 * Shape::kWord);

  __device__ static int place(unsigned row, int term) {
    // Two lines of 64 bytes fill the banks together.
    constexpr int kSharing = kLength / Shape::kWord < 8 ? 2 : 1;
    return AlongRows ? row * kPitch + (term ^ (row / kSharing * 4 & (kLength - 1)))
                     : term * kPitch + row;
  }
};

// A warp's rows of a slab.
template <class Shape, bool AlongRows>
class SlabFragments {
  using T = typename Shape::Element;
  using Layout = SlabLayout<Shape, AlongRows>;

 public:
  // `top` is a multiple of eight. `flip` is as for SlabSource.
  __device__ SlabFragments(const T* slab, int top, unsigned lane, int flip)
      : first_(slab + top * (AlongRows ? Layout::kPitch : 1)),
        row_(lane / 4 ^ (flip & 7)),
        term_(lane % 4) {}

  // This lane's term of the four from `firstTerm`, in its own of the eight rows from `top`.
  __device__ T one(int top, int firstTerm) const {
    const T* const first = first_ + top * (AlongRows ? Layout::kPitch : 1);
    return first[Layout::place(row_, firstTerm + term_)];
  }

  // Its two of the eight.
  __device__ Pair<T> pair(int top, int firstTerm) const {
    return {one(top, firstTerm), one(top, firstTerm + 4)};
  }

 private:
  const T* first_;
  int row_, term_;
};

template <class Shape, bool AlongRows>
class SlabSource {
  using T = typename Shape::Element;
  using Layout = SlabLayout<Shape, AlongRows>;
  static constexpr int kWord = Shape::kWord;

 public:
  // `pitch` parts the lines of memory. A `flip` of kRows - 1 reverses the rows.
  __device__ SlabSource(const T* first, int64_t pitch, int rows, int terms, unsigned thread,
                        int flip = 0)
      : thread_(thread),
        pitch_(pitch),
        own_(first + Share<kWord>::line(thread_) * pitch + Share<kWord>::along(thread_)),
        rows_(rows),
        terms_(terms),
        flip_(flip),
        aligned_(pitch % kWord == 0 && reinterpret_cast<uintptr_t>(first) % 16 == 0) {}

  __device__ bool passesThroughL1() const { return !aligned_; }

  // Starts the copies.
  __device__ void fetch(T* slab, int firstTerm, bool keptInL1 = false) const {
    if (!aligned_) return fetchBy<1, false>(slab, firstTerm, keptInL1);
    if (rows_ == Shape::kRows && firstTerm + Shape::kDepth <= terms_) {
      return fetchBy<kWord, true>(slab, firstTerm, keptInL1);
    }
    fetchBy<kWord, false>(slab, firstTerm, keptInL1);
  }

  __device__ SlabFragments<Shape, AlongRows> fragments(const T* slab, int top) const {
    return {slab, top, thread_ % kWarpSize, flip_};
  }

  // Between them, the threads call visit(word) for each 16 bytes of a slab that has arrived.
  template <class Visit>
  __device__ void forWords(const T* slab, Visit visit) const {
    using Own = Share<kWord>;
#pragma unroll
    for (int first = 0; first < Layout::kLines; first += Own::kLinesAtOnce) {
      if (!Own::works(thread_)) break;
      visit(*reinterpret_cast<const uint4*>(slab + (first + Own::line(thread_)) * Layout::kPitch +
                                            Own::along(thread_)));
    }
  }

 private:
  // A thread copies `Width` elements from the same place of several lines of memory.
  template <int Width>
  struct Share {
    static constexpr int kPerLine = Layout::kLength / Width;
    static constexpr int kLinesAtOnce = Shape::kThreads / kPerLine;
    __device__ static int line(unsigned thread) { return thread / kPerLine; }
    __device__ static int along(unsigned thread) { return thread % kPerLine * Width; }
    __device__ static bool works(unsigned thread) {
      return kLinesAtOnce <= Layout::kLines || line(thread) < Layout::kLines;
    }
  };

  // Whole groups of eight rows are reversed here, and the rows within a group by the fragments.
  template <int Width, bool Whole>
  __device__ void fetchBy(T* slab, int firstTerm, bool keptInL1) const {
    using Own = Share<Width>;
    if (!Own::works(thread_)) return;
    const int terms = terms_ - firstTerm, along = Own::along(thread_);
    const int length = (AlongRows ? terms : rows_) - along;
    const int bytes = min(max(length, 0), Width) * sizeof(T);
    const int lines = length > 0 ? (AlongRows ? rows_ : terms) - Own::line(thread_) : 0;
    const T* from = own_ + (AlongRows ? firstTerm : firstTerm * pitch_) +
                    (Own::line(thread_) - Share<kWord>::line(thread_)) * pitch_ +
                    (along - Share<kWord>::along(thread_));
#pragma unroll
    for (int first = 0; first < Layout::kLines; first += Own::kLinesAtOnce) {
      // The permutation of terms repeats every eight rows.
      const int line = Own::line(thread_) + first % 8, skipped = first / 8 * 8;
      const int flip = flip_ & ~7;
      T* const to = slab + (AlongRows ? Layout::place(line, along) +
                                            (((line + skipped) ^ flip) - line) * Layout::kPitch
                                      : Layout::place(along ^ flip, line + skipped));
      if constexpr (Width == 1) {
        copyAsyncOrZero(to, from, first < lines);
      } else {
        copyWord(to, from, Whole ? 16 : first < lines ? bytes : 0, keptInL1);
      }
      from += Own::kLinesAtOnce * pitch_;
    }
  }

  unsigned thread_;
  int64_t pitch_;
  const T* own_;  // This thread's first word.
  int rows_, terms_, flip_;
  bool aligned_;
};

}  // namespace batchlin::cuda
