// Moves blocks between a warp and one strip of a square matrix of any size, alignment and
// orientation.
//
// Rows and columns are those of the lower triangle; with `upper` the view transposes them. Direct
// views, for aligned lower triangles, move 16-byte words. Others move two 64-byte rows at a time
// and change layout in a Patch. Elements past the matrix's edge are never touched, and load as
// anything.
#pragma once

#include "cuda/common/fragment.cuh"

namespace batchlin::cuda {

template <bool Direct>
class StripView {
 public:
  // Block 0 starts at (row, column).
  __device__ StripView(const float* in, float* out, int n, bool upper, int row, int column)
      : n_(n), upper_(!Direct && upper) {
    const int major = (upper_ ? column : row) + (Direct ? fragmentRow(0) : laneId() / kBlock);
    const int minor = (upper_ ? row : column) + (Direct ? fragmentColumn() : laneId() % kBlock);
    in_ = in + (int64_t{major} * n + minor);
    out_ = out + (int64_t{major} * n + minor);
    majorsLeft_ = n - major;
    minorsLeft_ = n - minor;
  }

  // Loading takes two steps, so that many blocks can be in flight: fetch, then arrange.
  __device__ Fragment fetch(int block) const {
    Fragment f{};
    forPieces(in_, block, [&](int i, const float* from) {
      if constexpr (Direct) {
        f.setRow(i, __ldcs(reinterpret_cast<const float4*>(from)));
      } else {
        f.v[i] = *from;
      }
    });
    return f;
  }

  __device__ void arrange(Fragment& fetched, Patch& patch) const {
    if constexpr (!Direct) {
      __syncwarp();
#pragma unroll
      for (int i = 0; i < kPieces; ++i) patch.v[patchIndex(i)] = fetched.v[i];
      __syncwarp();
      fetched = patch.load();
    }
  }

  // The patch is ready after awaitCopies().
  __device__ void copyTo(Patch& patch, int block) const {
    forPieces(in_, block, [&](int i, const float* from) {
      if constexpr (Direct) {
        copyAsync16(&patch.chunk(fragmentRow(i), fragmentColumn()), from);
      } else {
        copyAsync4(&patch.v[patchIndex(i)], from);
      }
    });
  }

  __device__ void store(Fragment f, int block, Patch& patch) const {
    if constexpr (!Direct) {
      __syncwarp();
      patch.store(f);
      __syncwarp();
#pragma unroll
      for (int i = 0; i < kPieces; ++i) f.v[i] = patch.v[patchIndex(i)];
    }
    forPieces(out_, block, [&](int i, float* to) {
      if constexpr (Direct) {
        __stcs(reinterpret_cast<float4*>(to), f.row(i));
      } else {
        *to = f.v[i];
      }
    });
  }

 private:
  // A lane's words or elements of a block lie two memory rows apart.
  static constexpr int kPieces = Direct ? 2 : 8;

  template <class Pointer, class Visit>
  __device__ void forPieces(Pointer first, int block, Visit visit) const {
    const int down = upper_ ? block * kBlock : 0;
    const int across = upper_ ? 0 : block * kBlock;
    const int rowsLeft = across < minorsLeft_ ? majorsLeft_ - down : 0;
    first += down * n_ + across;
#pragma unroll
    for (int i = 0; i < kPieces; ++i) {
      if (2 * i < rowsLeft) visit(i, first + 2 * i * n_);
    }
  }

  __device__ int patchIndex(int i) const {
    const int first = upper_ ? Patch::index(laneId() % kBlock, laneId() / kBlock) : laneId();
    return first ^ (upper_ ? Patch::index(0, 2 * i) : Patch::index(2 * i, 0));
  }

  const float* in_;
  float* out_;
  int n_;
  bool upper_;
  int majorsLeft_, minorsLeft_;  // From the lane's first piece to the edges, in memory order.
};

// A warp zeroes 16 memory rows from `row`, between two memory columns.
template <bool Aligned>
__device__ __forceinline__ void zeroStrip(float* matrix, int n, int row, int begin, int end) {
  constexpr int kWidth = Aligned ? 4 : 1;
  const int rows = min(kBlock, n - row);
  end = min(end, n);
#pragma unroll 1
  for (int column = begin + laneId() * kWidth; column < end; column += kWarpSize * kWidth) {
    float* at = matrix + (int64_t{row} * n + column);
#pragma unroll 4
    for (int i = 0; i < rows; ++i, at += n) {
      if constexpr (Aligned) {
        __stcs(reinterpret_cast<float4*>(at), float4{});
      } else {
        *at = 0;
      }
    }
  }
}

// Zeroes the part of the other triangle that falls to one strip of the square [begin, end).
template <bool Aligned>
__device__ __forceinline__ void zeroBesideDiagonal(float* matrix, int n, bool upper, int row,
                                                   int begin, int end) {
  zeroStrip<Aligned>(matrix, n, row, upper ? begin : row + kBlock, upper ? row : end);
}

}  // namespace batchlin::cuda
