// A float16 operand of a product on its way through shared memory, and a warp's product of two.
//
// An asynchronous copy cannot start at an odd element. So each line arrives as the aligned 16-byte
// words that cover it, and the lanes that fetched it then shift it into place. The word of padding
// that this needs also keeps loads of fragments free of bank conflicts. What lies past the
// operand's edges arrives as zeros.
#pragma once

#include <algorithm>

#include "cuda/common/fragment.cuh"
#include "cuda/product/copy_word.cuh"
#include "cuda/product/mma_tile.cuh"

namespace batchlin::cuda {

constexpr int kHalvesInWord = 8;

// How many elements an address lies past a 16-byte word's start.
__device__ __forceinline__ int misalignmentOf(const __half* address) {
  return reinterpret_cast<uintptr_t>(address) / 2 % kHalvesInWord;
}

// The eight elements that start `shift` elements into two words.
__device__ __forceinline__ uint4 shiftedWord(const uint4& low, const uint4& high, int shift) {
  uint32_t x[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
  for (int i = 0; i < 6; ++i) x[i] = shift & 4 ? x[i + 2] : x[i];
#pragma unroll
  for (int i = 0; i < 5; ++i) x[i] = shift & 2 ? x[i + 1] : x[i];
  const auto at = [&](int i) { return __funnelshift_r(x[i], x[i + 1], 16 * (shift & 1)); };
  return {at(0), at(1), at(2), at(3)};
}

// As SlabShape.
template <int Rows, int Depth, int Threads>
struct HalfSlabShape {
  using Element = __half;
  static constexpr int kRows = Rows, kDepth = Depth, kThreads = Threads;
  static constexpr int kElements = Rows * Depth + std::max(Rows, Depth) * kHalvesInWord;
};

// With AlongRows the terms of a row are adjacent in memory, and otherwise the rows.
template <class Shape, bool AlongRows>
class HalfSlabSource {
  static constexpr int kLines = AlongRows ? Shape::kRows : Shape::kDepth;
  static constexpr int kWords = (AlongRows ? Shape::kDepth : Shape::kRows) / kHalvesInWord;
  static constexpr int kPitch = (kWords + 1) * kHalvesInWord;
  static constexpr int kLinesAtOnce = Shape::kThreads / kWords;
  static_assert(kWords <= kWarpSize && kLines * kWords % kWarpSize == 0);

 public:
  __device__ HalfSlabSource(const __half* first, int64_t pitch, int rows, int terms,
                            unsigned thread)
      : thread_(thread),
        own_(first + line() * pitch + word() * kHalvesInWord),
        pitch_(pitch),
        rows_(rows),
        terms_(terms),
        aligned_(pitch % kHalvesInWord == 0 && misalignmentOf(first) == 0) {}

  // Starts the copies.
  __device__ void fetch(__half* slab, int firstTerm, bool keptInL1) const {
    if (!works()) return;
    const int terms = terms_ - firstTerm, lines = (AlongRows ? rows_ : terms) - line();
    const int length = (AlongRows ? terms : rows_) - word() * kHalvesInWord;
    const __half* const from = own_ + (AlongRows ? firstTerm : firstTerm * pitch_);
    __half* const to = slab + line() * kPitch + word() * kHalvesInWord;
    const auto bytes = [](int elements) { return 2 * min(max(elements, 0), kHalvesInWord); };
    if (aligned_) {
#pragma unroll
      for (int i = 0; i < kLines; i += kLinesAtOnce) {
        copyWord(to + i * kPitch, from + i * pitch_, i < lines ? bytes(length) : 0, keptInL1);
      }
      return;
    }
#pragma unroll
    for (int i = 0; i < kLines; i += kLinesAtOnce) {
      const int shift = shiftOf(i), covered = i < lines ? length + shift : 0;
      const __half* const start = from + i * pitch_ - shift;
      copyWord(to + i * kPitch, start, bytes(covered), keptInL1);
      if (word() == kWords - 1) {
        copyWord(to + i * kPitch + kHalvesInWord, start + kHalvesInWord,
                 bytes(min(covered - kHalvesInWord, shift)), keptInL1);
      }
    }
  }

  // Each thread calls this once its own copies have ended. A barrier of the block must follow.
  __device__ void align(__half* slab) const {
    if (aligned_ || !works()) return;
    auto* const own = reinterpret_cast<uint4*>(slab + line() * kPitch) + word();
    constexpr int kTurns = ceilDiv(kLines, kLinesAtOnce), kStep = kLinesAtOnce * (kWords + 1);
    uint4 words[kTurns];
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kTurns; ++i) {
      words[i] = shiftedWord(own[i * kStep], own[i * kStep + 1], shiftOf(i * kLinesAtOnce));
    }
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kTurns; ++i) own[i * kStep] = words[i];
  }

  // The 16 x 16 block at a row and a term of a slab.
  template <Side Of>
  __device__ static Part block(const __half* slab, int top, int firstTerm) {
    const int lane = laneId(), first = lane & 8, second = (lane & 16) >> 1;
    const int row = top + (Of == Side::Left ? first : second);
    const int term = firstTerm + (Of == Side::Left ? second : first);
    const Part p = AlongRows ? loadMatrices(slab + (row + lane % 8) * kPitch + term)
                             : loadTransposedMatrices(slab + (term + lane % 8) * kPitch + row);
    return Of == Side::Right ? p : Part{p.x, p.z, p.y, p.w};
  }

 private:
  __device__ int line() const { return thread_ / kWords; }
  __device__ int word() const { return thread_ % kWords; }
  __device__ bool works() const { return kLinesAtOnce <= kLines || line() < kLines; }

  // Of the line that lies `lines` after this thread's first, in any slab.
  __device__ int shiftOf(int lines) const {
    return (misalignmentOf(own_) + lines % kHalvesInWord * static_cast<unsigned>(pitch_)) %
           kHalvesInWord;
  }

  unsigned thread_;
  const __half* own_;  // This thread's first word.
  int64_t pitch_;
  int rows_, terms_;
  bool aligned_;
};

// sums += left * transpose(right), over 16 terms from `firstTerm`. The warp's rows of the two start
// at `top` and `start`. MMA tiles from column `across` on may be left out.
template <class A, class B, int Down, int Across>
__device__ __forceinline__ void addHalfTerms(MmaTile<float> (&sums)[Down][Across],
                                             const __half* left, int top, const __half* right,
                                             int start, int firstTerm, int across) {
  Part a[Down];
#pragma unroll
  for (int r = 0; r < Down; ++r) {
    a[r] = A::template block<Side::Left>(left, top + r * kMmaRows, firstTerm);
  }
#pragma unroll
  for (int c = 0; c < Across; c += 2) {
    if (c > 0 && c % 4 == 0 && c >= across) break;
    const Part b = B::template block<Side::Right>(right, start + c * kMmaColumns, firstTerm);
#pragma unroll
    for (int r = 0; r < Down; ++r) {
      mma16x8(sums[r][c].v, a[r], b.x, b.y);
      mma16x8(sums[r][c + 1].v, a[r], b.z, b.w);
    }
  }
}

}  // namespace batchlin::cuda
