// Writes one strip of a square matrix, block by block from the left.
//
// A strip may pass from one warp to another, in any thread block. If its writer has kCarries, each
// lane of the second then resumes from the carry() of that lane of the first.
#pragma once

#include <type_traits>

#include "cuda/common/strip_view.cuh"

namespace batchlin::cuda {

static_assert(kWarpSize * sizeof(float4) == kCarryBytes);

template <Layout Of>
class BlockWriter {
 public:
  // Shared memory that is the warp's own for the length of each store.
  using Scratch = Patch;
  static constexpr bool kCarries = false;

  // Block 0 starts at (row, column).
  __device__ BlockWriter(float* matrix, int n, int row, int column)
      : view_(matrix, n, row, column) {}

  __device__ void store(const Fragment& f, int block, bool /* last */, Scratch& scratch) {
    view_.store(f, block, scratch);
  }

 private:
  StripView<Of, float> view_;
};

// For Layout::Shifted. A write to part of a 32-byte sector costs L2 several times what a whole one
// does. So each row is shifted onto the grid of sectors, in a window of three, and what spills into
// the third is carried over to the next block. Only a strip's two ends are written in part.
class SectorWriter {
  static constexpr int kSector = 8;
  static constexpr int kWindow = kBlock + kSector;

 public:
  struct alignas(16) Scratch {
    float window[kBlock][kWindow];  // In the order of a fragment's rows, against bank conflicts.
  };
  static constexpr bool kCarries = true;

  __device__ SectorWriter(float* matrix, int n, int row, int column)
      : first_(matrix + int64_t{row} * n), n_(n), rows_(n - row), column_(column) {}

  __device__ void store(const Fragment& f, int block, bool last, Scratch& scratch) {
    auto* const carried = reinterpret_cast<float4*>(scratch.window[laneId() / 2]) + laneId() % 2;
    __syncwarp();
    *carried = carry_;
    __syncwarp();
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      float* const to = ownLine(scratch, r) + shiftOf(fragmentRow(r));
#pragma unroll
      for (int c = 0; c < 4; ++c) to[c] = f.at(r, c);
    }
    __syncwarp();
    carry_ = carried[kBlock / 4];

    // Sectors [whole, 2) lie inside the strip for every row.
    const int left = column_ + block * kBlock;
    const int whole = left + kBlock > n_ ? 2 : left == 0 ? 1 : 0;
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const int row = fragmentRow(r);
      streamOutIf(row < rows_ && fragmentColumn() >= whole * kSector,
                  first_ + (row * n_ - shiftOf(row) + left + fragmentColumn()),
                  *reinterpret_cast<const float4*>(ownLine(scratch, r)));
    }
    if (whole == 0 && !last) return;
#pragma unroll 1
    for (int sector = 0; sector < (last ? 3 : 2); ++sector) {
      if (sector < whole || sector == 2) storePart(scratch, left, sector);
    }
  }

  __device__ float4 carry() const { return carry_; }
  __device__ void resume(float4 carry) { carry_ = carry; }

 private:
  __device__ int shiftOf(int row) const {
    return (static_cast<unsigned>(reinterpret_cast<uintptr_t>(first_)) / 4 + row * n_) % kSector;
  }

  __device__ static float* ownLine(Scratch& scratch, int r) {
    return scratch.window[laneId() / 4 + 8 * r] + fragmentColumn();
  }

  __device__ void storePart(const Scratch& scratch, int left, int sector) const {
    const int place = sector * kSector + laneId() % kSector;
    const int end = min(left + kBlock, n_);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int within = laneId() / kSector;
      const int row = 4 * i + within;
      const int column = left + place - shiftOf(row);
      const float x = scratch.window[2 * i + within % 2 + within / 2 * 8][place];
      streamOutIf(row < rows_ && column >= 0 && column < end, first_ + (row * n_ + column), x);
    }
  }

  float* first_;
  int n_;
  int rows_;  // To the matrix's edge.
  int column_;
  float4 carry_{};
};

template <Layout Of>
using StripWriter = std::conditional_t<Of == Layout::Shifted, SectorWriter, BlockWriter<Of>>;

}  // namespace batchlin::cuda
