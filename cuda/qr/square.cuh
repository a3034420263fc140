// A 16 x 16 square of a matrix in a warp's registers.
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

}  // namespace batchlin::cuda
