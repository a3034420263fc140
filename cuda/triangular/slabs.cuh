// An operand of a tile's product, on its way through shared memory in slabs of a few terms.
//
// A slab keeps the orientation that the operand has in global memory, so that both move by 16-byte
// words. Loads of fragments are kept free of bank conflicts by padding long lines, and by permuting
// the terms of short ones.
#pragma once

#include "cuda/triangular/window.cuh"

namespace batchlin::cuda {

template <class Shape>
struct Slab {
  using T = typename Shape::Element;
  static constexpr int kDepth = Shape::kDepth;
  static constexpr int kSteps = kDepth / 8;
  static constexpr int kPerTile = Shape::kOrder / kDepth;
  static constexpr int kElements = kDepth * (Shape::kOrder + 32 / sizeof(T));
};

// A row of tiles. With AlongRows the terms of a row are adjacent in memory, and otherwise the rows.
template <class Shape, bool AlongRows>
class SlabSource {
  using T = typename Shape::Element;
  static constexpr int kDepth = Slab<Shape>::kDepth;
  static constexpr int kWord = 16 / sizeof(T);
  static constexpr int kLength = AlongRows ? kDepth : Shape::kOrder;
  static constexpr int kPitch = kLength + (AlongRows ? 0 : 2 * kWord);

 public:
  // `first` is the row's first tile; its flip reverses the rows.
  __device__ SlabSource(const Window<T>& first, int terms)
      : pitch_(AlongRows ? first.rowStride : first.columnStride),
        own_(first.data + Share<kWord>::line() * pitch_ + Share<kWord>::along()),
        rows_(first.rows),
        terms_(terms),
        flip_(first.flip),
        aligned_(pitch_ % kWord == 0 && reinterpret_cast<uintptr_t>(first.data) % 16 == 0) {}

  __device__ void fetch(T* slab, int firstTerm) const {
    if (!aligned_) return fetchBy<1, false>(slab, firstTerm);
    if (rows_ == Shape::kOrder && firstTerm + kDepth <= terms_) {
      return fetchBy<kWord, true>(slab, firstTerm);
    }
    fetchBy<kWord, false>(slab, firstTerm);
  }

  // This lane's two terms of a step, in its own one of the eight rows from `top`.
  __device__ Pair<T> pair(const T* slab, int top, int step) const {
    const int row = paneRow() ^ (flip_ & 7), term = 8 * step + quadLane();
    const T* const first = slab + top * (AlongRows ? kPitch : 1);
    return {first[place(row, term)], first[place(row, term + 4)]};
  }

 private:
  __device__ static int place(int row, int term) {
    return AlongRows ? row * kPitch + (term ^ (4 * row & (kDepth - 1))) : term * kPitch + row;
  }

  // A thread copies `Width` elements from the same place of several lines of memory.
  template <int Width>
  struct Share {
    static constexpr int kPerLine = kLength / Width, kLinesAtOnce = Shape::kThreads / kPerLine;
    __device__ static int line() { return threadIdx.x / kPerLine; }
    __device__ static int along() { return threadIdx.x % kPerLine * Width; }
  };

  // Whole groups of eight rows are reversed here, and the rows within a group by pair().
  template <int Width, bool Whole>
  __device__ void fetchBy(T* slab, int firstTerm) const {
    using Own = Share<Width>;
    const int terms = terms_ - firstTerm, along = Own::along();
    const int bytes = min(max((AlongRows ? terms : rows_) - along, 0), Width) * sizeof(T);
    const T* from = own_ + (AlongRows ? firstTerm : firstTerm * pitch_) +
                    (Own::line() - Share<kWord>::line()) * pitch_ + (along - Share<kWord>::along());
#pragma unroll
    for (int i = 0; i < Shape::kOrder * kDepth / Width / Shape::kThreads; ++i) {
      const int line = Own::line() + i * Own::kLinesAtOnce;
      const int row = (AlongRows ? line : along) ^ (flip_ & ~7);
      copyAsyncPart<Width * sizeof(T)>(slab + place(row, AlongRows ? along : line), from,
                                       Whole                                ? 16
                                       : line < (AlongRows ? rows_ : terms) ? bytes
                                                                            : 0);
      from += Own::kLinesAtOnce * pitch_;
    }
  }

  int64_t pitch_;
  const T* own_;  // This thread's first word.
  int rows_, terms_, flip_;
  bool aligned_;
};

}  // namespace batchlin::cuda
