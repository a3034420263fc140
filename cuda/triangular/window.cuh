// A square tile of a matrix in global memory, which may reach past the matrix's edges.
#pragma once

#include "cuda/triangular/patch.cuh"

namespace batchlin::cuda {

// A thread block has a warp for each strip of 16 rows, and a strip is a row of patches.
template <class T, int Order>
struct TileShape {
  using Element = T;
  static constexpr int kOrder = Order;
  static constexpr int kWarps = Order / kPatchRows;
  static constexpr int kThreads = kWarps * kWarpSize;
  static constexpr int kPatches = Order / kPatchColumns;
  using Strip = Patch<T>[kPatches];
};

template <class T>
struct Window {
  T* data;
  int64_t rowStride, columnStride;
  int rows, columns;  // How many exist.
  int flip = 0;       // The tile's order less 1 if its columns are taken last to first.

  __device__ T* at(int row, int column) const {
    return data + row * rowStride + column * columnStride;
  }

  // What does not exist reads as zero. So does what lies above the diagonal, with `lowerOnly`.
  __device__ Patch<T> load(int strip, int patch, bool lowerOnly) const {
    Patch<T> p;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int row = rowOf(strip, i), column = columnOf(patch, i);
      const bool wanted = row < rows && column < (lowerOnly ? min(columns, row + 1) : columns);
      p.v[i] = wanted ? *at(row, column) : 0;
    }
    return p;
  }

  __device__ void store(int strip, int patch, const Patch<T>& p) const {
#pragma unroll
    for (int i = 0; i < 4; i += 2) {
      const int row = rowOf(strip, i), first = columnOf(patch, i), second = first ^ 1;
      if (row >= rows) continue;
      T* const to = at(row, first);
      const bool paired = columnStride == 1 && flip == 0 && second < columns &&
                          reinterpret_cast<uintptr_t>(to) % sizeof(Pair<T>) == 0;
      if (paired) {
        *reinterpret_cast<Pair<T>*>(to) = {p.v[i], p.v[i + 1]};
      } else {
        if (first < columns) *to = p.v[i];
        if (second < columns) *at(row, second) = p.v[i + 1];
      }
    }
  }

 private:
  __device__ static int rowOf(int strip, int i) {
    return strip * kPatchRows + i / 2 * 8 + patchRow();
  }
  __device__ int columnOf(int patch, int i) const {
    return (patch * kPatchColumns + 2 * quadLane() + i % 2) ^ flip;
  }
};

// A strided matrix, as its tiles of a given order.
template <class T, int Order>
struct Tiling {
  T* data;
  int64_t rowStride, columnStride;
  int64_t rows;
  int columns;

  __device__ Window<T> tile(int64_t row, int column, int flip = 0) const {
    return {data + (row * rowStride + column * columnStride) * Order,
            rowStride,
            columnStride,
            static_cast<int>(min(rows - row * Order, int64_t{Order})),
            min(columns - column * Order, Order),
            flip};
  }
};

}  // namespace batchlin::cuda
