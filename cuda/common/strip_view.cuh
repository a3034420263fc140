// Moves blocks between a warp and one strip of a square matrix of any size, alignment and
// orientation.
//
// Rows and columns are those of the lower triangle. Elements past the matrix's edge are never
// touched, and load as anything.
#pragma once

#include "cuda/common/fragment.cuh"

namespace batchlin::cuda {

// An aligned lower triangle moves in 16-byte words. Any other moves two 64-byte rows at a time, and
// changes layout in a Patch.
template <Layout Of, class Float>
class StripView {
  static constexpr bool kWords = Of == Layout::Aligned;
  static constexpr bool kUpper = Of == Layout::Upper;

 public:
  // Block 0 starts at (row, column).
  __device__ StripView(Float* matrix, int n, int row, int column) : n_(n) {
    const int major = (kUpper ? column : row) + (kWords ? fragmentRow(0) : laneId() / kBlock);
    const int minor = (kUpper ? row : column) + (kWords ? fragmentColumn() : laneId() % kBlock);
    first_ = matrix + (int64_t{major} * n + minor);
    majorsLeft_ = n - major;
    minorsLeft_ = n - minor;
  }

  // The patch is ready after awaitCopies().
  __device__ void copyTo(Patch& patch, int block) const {
    forPieces(block, [&](int i, const float* from, bool inside) {
      if (!inside) return;
      if constexpr (kWords) {
        copyAsync16(&patch.ownChunk(i), from);
      } else {
        copyAsyncOne(&patch.v[patchIndex(i)], from);
      }
    });
  }

  __device__ void store(Fragment f, int block, Patch& patch) const {
    if constexpr (!kWords) {
      __syncwarp();
      patch.store(f);
      __syncwarp();
#pragma unroll
      for (int i = 0; i < kPieces; ++i) f.v[i] = patch.v[patchIndex(i)];
    }
    forPieces(block, [&](int i, float* to, bool inside) {
      if constexpr (kWords) {
        streamOutIf(inside, to, f.row(i));
      } else {
        streamOutIf(inside, to, f.v[i]);
      }
    });
  }

 private:
  // A lane's words or elements of a block lie two memory rows apart.
  static constexpr int kPieces = kWords ? 2 : 8;

  template <class Visit>
  __device__ void forPieces(int block, Visit visit) const {
    const int down = kUpper ? block * kBlock : 0;
    const int across = kUpper ? 0 : block * kBlock;
    const int rowsLeft = across < minorsLeft_ ? majorsLeft_ - down : 0;
    Float* at = first_ + (int64_t{down} * n_ + across);
#pragma unroll
    for (int i = 0; i < kPieces; ++i, at += 2 * n_) visit(i, at, 2 * i < rowsLeft);
  }

  __device__ int patchIndex(int i) const {
    const int first = kUpper ? Patch::index(laneId() % kBlock, laneId() / kBlock) : laneId();
    return first ^ (kUpper ? Patch::index(0, 2 * i) : Patch::index(2 * i, 0));
  }

  Float* first_;
  int n_;
  int majorsLeft_, minorsLeft_;  // From the lane's first piece to the edges, in memory order.
};

template <Layout Of>
using StripReader = StripView<Of, const float>;

}  // namespace batchlin::cuda
