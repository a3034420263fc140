// Writes blocks of 16 x 16 that have all their columns, in a fraction of StripPlace's instructions.
#pragma once

#include "cuda/cholesky/wide_square.cuh"
#include "cuda/common/geometry.h"
#include "cuda/triangular/window.cuh"

namespace batchlin::cuda {

class BlockOutput {
 public:
  __device__ explicit BlockOutput(const Window<double>& window)
      : first_(window.at(mmaRow(), 2 * quadLane())),
        down_(window.rowStride),
        across_(window.columnStride),
        rows_(window.rows - mmaRow()),
        paired_(across_ == 1 && down_ % 2 == 0 &&
                reinterpret_cast<uintptr_t>(window.data) % sizeof(Pair<double>) == 0) {}

  __device__ void write(int strip, int block, const MmaTile<double>& first,
                        const MmaTile<double>& second) const {
    double* const at = first_ + (strip * down_ + block * across_) * kBlock;
    const int rows = rows_ - strip * kBlock;
    if (paired_) {
      auto* const upper = reinterpret_cast<Pair<double>*>(at);
      auto* const lower = reinterpret_cast<Pair<double>*>(at + kSquareOrder * down_);
      if (rows > 0) upper[0] = upperOf(first), upper[4] = upperOf(second);
      if (rows > kSquareOrder) lower[0] = lowerOf(first), lower[4] = lowerOf(second);
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int row = i / 2 * kSquareOrder;
        double* const to = at + (row * down_ + i % 2 * across_);
        if (rows > row) to[0] = first.v[i], to[kSquareOrder * across_] = second.v[i];
      }
    }
  }

 private:
  double* first_;
  int down_, across_, rows_;
  bool paired_;
};

}  // namespace batchlin::cuda
