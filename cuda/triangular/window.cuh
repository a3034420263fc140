// A tile of a matrix in global memory, which may reach past the matrix's edges.
#pragma once

#include "cuda/product/mma_tile.cuh"
#include "cuda/triangular/stepped.cuh"

namespace batchlin::cuda {

// A tile has `Order` columns. A strip is 16 of its rows, as a row of MMA tiles, and each warp of a
// thread block has `Strips` of them.
template <class T, int Order, bool TensorCores = true, int Depth = 32, int Strips = 1>
struct TileShape {
  using Element = T;
  using Left = MultiplierOf<T, TensorCores>;
  static constexpr int kOrder = Order, kRows = Order * Strips, kOwnStrips = Strips;
  static constexpr int kDepth = Depth;  // The terms of a slab: 128 or 256 bytes of them.
  static constexpr int kWarps = Order / kMmaRows;
  static constexpr int kThreads = kWarps * kWarpSize;
  static constexpr int kMmaTiles = Order / kMmaColumns;
  using Strip = MmaTile<T>[kMmaTiles];
  using Sums = Strip[Strips];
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
};

// A lane's elements of one strip of a window. What does not exist reads as zero, and is not
// written.
template <class T>
class StripPlace {
 public:
  // With `lowerOnly`, nothing above the diagonal exists.
  __device__ StripPlace(const Window<T>& window, int strip, bool lowerOnly = false) {
    const int row = strip * kMmaRows + mmaRow(), column = 2 * quadLane();
    first_ = window.at(row, column ^ window.flip);
    down_ = 8 * window.rowStride;
    across_ = window.flip ? -window.columnStride : window.columnStride;
    begin_ = (window.flip ? window.flip + 1 - window.columns : 0) - column;
    const int end = window.flip ? window.flip + 1 : window.columns;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int own = row + 8 * half;
      ends_[half] = (own >= window.rows ? 0 : lowerOnly ? min(end, own + 1) : end) - column;
    }
    paired_ = across_ == 1 && !lowerOnly && (window.rowStride | window.columns) % 2 == 0 &&
              !window.flip && reinterpret_cast<uintptr_t>(window.data) % sizeof(Pair<T>) == 0;
  }

  __device__ MmaTile<T> load(int index) const {
    MmaTile<T> p;
#pragma unroll
    for (int i = 0; i < 4; ++i) p.v[i] = exists(index, i) ? *at(index, i) : 0;
    return p;
  }

  // Makes MMA tile 1 the first. A walk by this takes far fewer instructions than one by index.
  __device__ void advance() {
    first_ = stepped(first_, kMmaColumns * across_);
    begin_ -= kMmaColumns, ends_[0] -= kMmaColumns, ends_[1] -= kMmaColumns;
    asm volatile("" : "+r"(begin_), "+r"(ends_[0]), "+r"(ends_[1]));
  }

  // A whole strip, for a kernel that must not leave L1 what another block is about to overwrite.
  template <int Count>
  __device__ void loadPastL1(MmaTile<T> (&strip)[Count]) const {
    static_assert(std::is_same_v<T, double>);
    if (paired_) {
#pragma unroll
      for (int i = 0; i < 4 * Count; i += 2) {
        double2 pair{};
        if (exists(i / 4, i % 4)) pair = __ldcg(reinterpret_cast<double2*>(pairAt(i / 4, i % 4)));
        strip[i / 4].v[i % 4] = pair.x, strip[i / 4].v[i % 4 + 1] = pair.y;
      }
    } else {
      const T* from = first_;
#pragma unroll
      for (int i = 0; i < 4 * Count; ++i) {
        const T* const own = from + i / 2 % 2 * down_ + i % 2 * across_;
        strip[i / 4].v[i % 4] = exists(i / 4, i % 4) ? __ldcg(own) : 0;
        if (i % 4 == 3) from += kMmaColumns * across_;
      }
    }
  }

  __device__ void store(int index, const MmaTile<T>& p) const {
    if (paired_) {
#pragma unroll
      for (int i = 0; i < 4; i += 2) {
        if (exists(index, i)) *reinterpret_cast<Pair<T>*>(pairAt(index, i)) = {p.v[i], p.v[i + 1]};
      }
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (exists(index, i)) *at(index, i) = p.v[i];
      }
    }
  }

 private:
  __device__ bool exists(int index, int i) const {
    const int column = index * kMmaColumns + i % 2;
    return column >= begin_ && column < ends_[i / 2];
  }
  __device__ T* at(int index, int i) const {
    return first_ + i / 2 * down_ + (index * kMmaColumns + i % 2) * across_;
  }

  __device__ T* pairAt(int index, int i) const {
    return first_ + i / 2 * down_ + index * kMmaColumns;
  }

  T* first_;
  int64_t down_, across_;
  int begin_, ends_[2];  // Counted from the lane's first column.
  bool paired_;
};

// A strided matrix, as its tiles of a given size.
template <class T, int Order, int Rows = Order>
struct Tiling {
  T* data;
  int64_t rowStride, columnStride;
  int64_t rows;
  int columns;

  __device__ Window<T> tile(int64_t row, int column, int flip = 0) const {
    return {data + row * rowStride * Rows + column * columnStride * Order,
            rowStride,
            columnStride,
            static_cast<int>(min(rows - row * Rows, int64_t{Rows})),
            min(columns - column * Order, Order),
            flip};
  }
};

}  // namespace batchlin::cuda
