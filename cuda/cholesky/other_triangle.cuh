// Zeroes the triangle that a factor leaves empty, all but its diagonal blocks.
#pragma once

#include "cuda/cholesky/batch.h"
#include "cuda/common/geometry.h"
#include "cuda/common/ptx.cuh"

namespace batchlin::cuda {

// A warp zeroes the other triangle's share of memory rows [top, bottom) and columns [left, right).
// Borders inside a row move back to a 32-byte sector, so that two areas that meet never share one.
template <bool Aligned>
__device__ __forceinline__ void zeroOtherTriangle(const Batch& one, int top, int bottom, int left,
                                                  int right) {
  constexpr int kLanesPerRow = 8;
  const int lane = laneId() % kLanesPerRow;
  // A lane takes two rows of a strip at a time, eight apart, as they are aligned alike.
#pragma unroll 1
  for (int first = top; first < bottom; first += first % kBlock == 0 ? 4 : kBlock - 4) {
    const int row = first + laneId() / kLanesPerRow;
    float* const line = one.factor + int64_t{row} * one.n;
    const auto zeroBoth = [&](int column, auto zero) {
      streamOutIf(row < bottom, line + column, zero);
      streamOutIf(row + 8 < bottom, line + 8 * one.n + column, zero);
    };
    const int shift = reinterpret_cast<uintptr_t>(line) / sizeof(float) % 8;
    const int begin = max(left - shift, one.upper ? 0 : (row | (kBlock - 1)) + 1);
    const int end = min(right < one.n ? right - shift : one.n, one.upper ? row & -kBlock : one.n);
    int firstWord = begin, wordsEnd = end;
    if constexpr (!Aligned) {
      firstWord += -(begin + shift) & 3;
      wordsEnd -= (end + shift) & 3;
      const int edge = lane < 4 ? begin + lane : wordsEnd + lane - 4;
      if (edge < end && (lane < 4 ? edge < firstWord : edge >= firstWord)) zeroBoth(edge, 0.0f);
    }
#pragma unroll 1
    for (int column = firstWord + 4 * lane; column < wordsEnd; column += 4 * kLanesPerRow) {
      zeroBoth(column, float4{});
    }
  }
}

// The same for all of one strip of a small, aligned lower triangle, with less arithmetic.
__device__ __forceinline__ void zeroRightOfDiagonal(const Batch& one, int row) {
#pragma unroll 1
  for (int column = row + kBlock + 4 * laneId(); column < one.n; column += 4 * kWarpSize) {
    float* at = one.factor + (row * one.n + column);
#pragma unroll 4
    for (int i = 0; i < kBlock; ++i, at += one.n) __stcs(reinterpret_cast<float4*>(at), float4{});
  }
}

}  // namespace batchlin::cuda
