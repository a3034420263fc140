// A 16 x 16 square of a matrix in a warp's registers, and the product of two.
//
// Lane 4g + t holds rows 4t to 4t + 3 of columns 2g and 2g + 1. Tensor cores see the transpose,
// with its indices renamed, to which products are blind. A result is then the next product's
// operand as it lies, and four lanes hold a whole column.
#pragma once

#include "cuda/common/geometry.h"
#include "cuda/qr/packet.cuh"

namespace batchlin::cuda {

template <class T>
struct alignas(16) Square {
  MmaTile<T> halves[2];

  __device__ static int row(int r) { return 4 * quadLane() + r; }
  __device__ static int column(int c) { return 2 * mmaRow() + c; }

  __device__ T& at(int r, int c) { return halves[r % 2].v[2 * c + r / 2]; }
  __device__ T at(int r, int c) const { return halves[r % 2].v[2 * c + r / 2]; }

  // Calls visit(element, r, c).
  template <class Visit>
  __device__ __forceinline__ void forEach(Visit visit) {
#pragma unroll
    for (int i = 0; i < 8; ++i) visit(at(i / 2, i % 2), i / 2, i % 2);
  }

  __device__ __forceinline__ void takeIf(bool wanted, const Square& other) {
    forEach([&](T& x, int r, int c) { x = wanted ? other.at(r, c) : x; });
  }

  // Writes what lies within a row-major matrix, of which this is the square at (top, left).
  __device__ __forceinline__ void store(T* matrix, int rows, int columns, int top, int left) const {
    const int firstRow = top + row(0), firstColumn = left + column(0);
    T* to = matrix + int64_t{firstRow} * columns + firstColumn;
#pragma unroll
    for (int r = 0; r < 4; ++r, to += columns) {
      storePair(to, at(r, 0), at(r, 1), firstRow + r < rows ? columns - firstColumn : 0);
    }
  }
};

// The right operand of products, in the form that tensor cores take.
template <class T, bool TensorCores>
class SquareOperand {
 public:
  __device__ __forceinline__ explicit SquareOperand(Square<T> x) {
    // Operands and sums take their registers in different orders. Unless float64 gets new ones
    // here, the compiler keeps squares as operands, and moves them in and out of every update.
    if constexpr (sizeof(T) == 8) x.forEach([](T& element, int, int) { element += 0; });
    parts_[0].set(x.halves[0]);
    parts_[1].set(x.halves[1]);
  }

  // from - transpose(m) x
  __device__ __forceinline__ Square<T> minus(Square<T> from, const Square<T>& m) const {
#pragma unroll
    for (int c = 0; c < 2; ++c) {
      const Pair<T> terms[2] = {{m.at(0, c), m.at(2, c)}, {m.at(1, c), m.at(3, c)}};
      from.halves[c] = minusProduct(from.halves[c], parts_, terms);
    }
    return from;
  }

 private:
  Multiplier<T> parts_[2];
};

// Ordinary arithmetic takes many instructions, so all of a kernel's products share one copy.
template <class T>
class SquareOperand<T, false> {
 public:
  __device__ explicit SquareOperand(const Square<T>& x) : x_(x) {}
  __device__ Square<T> minus(const Square<T>& from, const Square<T>& m) const {
    return minus(from, m, x_);
  }

 private:
  __device__ __noinline__ static Square<T> minus(Square<T> from, Square<T> m, Square<T> x) {
#pragma unroll 1
    for (int lane = 0; lane < 4; ++lane) {
#pragma unroll
      for (int term = 0; term < 4; ++term) {
        const T own[2] = {__shfl_sync(kAllLanes, x.at(term, 0), lane, 4),
                          __shfl_sync(kAllLanes, x.at(term, 1), lane, 4)};
#pragma unroll
        for (int r = 0; r < 4; ++r) {
          const int holder = Square<T>::row(r) / 2 * 4 + lane;
          const T factor = __shfl_sync(kAllLanes, m.at(term, r % 2), holder);
          from.at(r, 0) = fma(-factor, own[0], from.at(r, 0));
          from.at(r, 1) = fma(-factor, own[1], from.at(r, 1));
        }
      }
    }
    return from;
  }

  Square<T> x_;
};

}  // namespace batchlin::cuda
