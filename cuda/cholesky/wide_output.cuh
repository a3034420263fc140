// Writes a strip's blocks of 16 x 16 that have all their columns, in a fraction of StripPlace's
// instructions.
#pragma once

#include "cuda/cholesky/wide_square.cuh"
#include "cuda/common/geometry.h"
#include "cuda/triangular/window.cuh"

namespace batchlin::cuda {

class BlockOutput {
 public:
  __device__ BlockOutput(const Window<double>& window, int strip)
      : first_(window.at(strip * kBlock + mmaRow(), 2 * quadLane())),
        down_(window.rowStride),
        across_(window.columnStride),
        rows_(window.rows - strip * kBlock - mmaRow()),
        paired_(across_ == 1 && down_ % 2 == 0 &&
                reinterpret_cast<uintptr_t>(window.data) % sizeof(Pair<double>) == 0) {}

  __device__ void write(int block, const MmaTile<double>& first,
                        const MmaTile<double>& second) const {
    double* const at = first_ + block * kBlock * across_;
    if (paired_) {
      auto* const upper = reinterpret_cast<Pair<double>*>(at);
      auto* const lower = reinterpret_cast<Pair<double>*>(at + kSquareOrder * down_);
      if (rows_ > 0) upper[0] = upperOf(first), upper[4] = upperOf(second);
      if (rows_ > kSquareOrder) lower[0] = lowerOf(first), lower[4] = lowerOf(second);
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int row = i / 2 * kSquareOrder;
        double* const to = at + (row * down_ + i % 2 * across_);
        if (rows_ > row) to[0] = first.v[i], to[kSquareOrder * across_] = second.v[i];
      }
    }
  }

 private:
  double* first_;
  int down_, across_, rows_;
  bool paired_;
};

}  // namespace batchlin::cuda
