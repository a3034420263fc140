// Sixteen columns of a float64 tile, on their way through shared memory.
//
// Every fragment lies a constant away from the lane's first, and is read free of bank conflicts. A
// lower slab is made of squares; an upper one keeps its columns whole, as they lie in memory.
#pragma once

#include "cuda/cholesky/wide_square.cuh"
#include "cuda/common/geometry.h"

namespace batchlin::cuda {

constexpr int kSlabColumns = 16, kSlabsOfTile = kTile / kSlabColumns;
constexpr int kStreamFetchers = 2 * kWarpSize;

template <bool Upper>
class alignas(16) StreamSlab {
 public:
  // A lane's view, from some row on.
  class Fragments {
   public:
    __device__ Fragments(const StreamSlab& slab, int strip)
        : first_(slab.elements_ + place(mmaRow(), 2 * quadLane()) + strip * place(kMmaRows, 0)) {}

    __device__ Pair<double> square(int line, int half) const {
      const double* const at = first_ + place(line * kSquareOrder, half * kSquareOrder);
      if constexpr (Upper) return {at[0], at[kPitch]};
      return *reinterpret_cast<const Pair<double>*>(at);
    }
    // The same, but the load stays where it is written. It would else sink to its first use.
    __device__ Pair<double> squareAhead(int line, int half) const {
      const uint32_t at = sharedAddress(first_ + place(line * kSquareOrder, half * kSquareOrder));
      Pair<double> x;
      if constexpr (Upper) {
        asm volatile("ld.volatile.shared.f64 %0, [%1];" : "=d"(x.x) : "r"(at) : "memory");
        asm volatile("ld.volatile.shared.f64 %0, [%1];"
                     : "=d"(x.y)
                     : "r"(at + 8 * kPitch)
                     : "memory");
      } else {
        asm volatile("ld.volatile.shared.v2.f64 {%0, %1}, [%2];"
                     : "=d"(x.x), "=d"(x.y)
                     : "r"(at)
                     : "memory");
      }
      return x;
    }
    __device__ MmaTile<double> tile(int half) const {
      return stacked(square(0, half), square(1, half));
    }

   private:
    const double* first_;
  };

  // The fetchers start the copies of `rows` rows; the others are zeroed. `aligned` says
  // that lines start on 16 bytes. If not, the copies go through L1, and a line of memory always
  // belongs to the same warp, so that none is left stale there by the other's copy.
  __device__ void fetch(const double* first, int n, int rows, bool aligned, unsigned thread) {
    if constexpr (Upper) {
      if (aligned) return copy<2, 0, 1, kSlabColumns>(first, n, rows, 2 * thread, 0);
#pragma unroll 1
      for (int row = thread % kWarpSize; row < kTile; row += kWarpSize) {
        copy<1, 0, 2, kSlabColumns / 2>(first, n, rows, row, thread / kWarpSize);
      }
    } else {
      if (aligned) return copy<2, 8, 0, kTile / 8>(first, n, rows, thread / 8, thread % 8 * 2);
      copy<1, 4, 0, kTile / 4>(first, n, rows, thread / kSlabColumns, thread % kSlabColumns);
    }
  }

 private:
  static constexpr int kPitch = Upper ? kTile + 2 : (kTile + 1) * kSquareOrder;

  __host__ __device__ static constexpr int place(unsigned row, unsigned column) {
    return Upper ? column * kPitch + row
                 : column / kSquareOrder * kPitch + row * kSquareOrder + column % kSquareOrder;
  }

  // `Count` copies of `Width` elements, each `Down` rows or `Across` columns past the last.
  template <int Width, int Down, int Across, int Count>
  __device__ void copy(const double* first, int n, int rows, int row, int column) {
    const double* from = first + (Upper ? column * n + row : row * n + column);
    double* const to = elements_ + place(row, column);
#pragma unroll
    for (int i = 0; i < Count; ++i, from += (Down + Across) * n) {
      const bool exists = row + i * Down < rows;
      if constexpr (Width == 2) {
        copyAsyncPart<16>(to + place(i * Down, i * Across), from, exists ? 16 : 0);
      } else {
        copyAsyncOrZero(to + place(i * Down, i * Across), from, exists);
      }
    }
  }

  double elements_[Upper ? kSlabColumns * kPitch : 2 * kPitch];
};

}  // namespace batchlin::cuda
