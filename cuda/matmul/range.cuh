// When FP16 parts can stand in for float32, whatever the operands hold.
//
// Each row is scaled by a power of two so that its largest entry lies in [2^14, 2^15). Entries from
// 2^-3 up then keep 22 bits. Each fainter one is off by up to 2^-25, and so moves a product by up
// to 2^-10. That is allowed where the sum of |a||b| is known to be large enough: it is at least the
// product's own size, and at least kSolid^2 for each k at which both rows must be solid.
#pragma once

#include "cuda/matmul/member.cuh"
#include "cuda/matmul/narrow_job.h"

namespace batchlin::cuda {

constexpr int kTopExponent = 14;
constexpr float kSolid = 0x1p5f;
constexpr float kFaint = 0x1p-3f;

// False for a row with Inf or NaN, or too small for its scale to be a float.
__device__ __forceinline__ bool isScalable(const RowRange& range) {
  const float largest = __int_as_float(range.largest);
  return largest == 0 || (largest >= 0x1p-100f && largest <= 0x1.fffffep127f);
}

__device__ __forceinline__ int exponentOf(const RowRange& range) {
  return isScalable(range) && range.largest != 0 ? kTopExponent + 127 - (range.largest >> 23) : 0;
}

__device__ __forceinline__ float scaleOf(const RowRange& range) {
  return __int_as_float((127 + exponentOf(range)) << 23);
}

// Whether the faint entries of two rows cost at most a quarter of the contract's
// max(16, sqrt(k)) epsilon.
__device__ __forceinline__ bool isAccurate(const RowRange& a, const RowRange& b, int k,
                                           float product) {
  const float allowed = fmaxf(16, sqrtf(k)) * 0x1p-25f;
  const float least = fmaxf(fabsf(product), (a.solid + b.solid - k) * (kSolid * kSolid));
  return (a.faint + b.faint) * 0x1p-10f <= allowed * least;
}

// `Count` blocks of a strip, from (row, column) on, with zeros past the operand's edges.
template <int Count>
__device__ __forceinline__ void loadBlocks(Fragment (&blocks)[Count], const MatrixView& view,
                                           int64_t row, int64_t rows, int column, int columns) {
  const bool whole = row + kBlock <= rows && column + Count * kBlock <= columns;
  const auto* const first = static_cast<const float*>(view.data) +
                            (row + fragmentRow(0)) * view.rowStride +
                            (column + fragmentColumn()) * view.columnStride;
  if (whole && view.dtype == Dtype::Float32 && view.byFours()) {
#pragma unroll
    for (int i = 0; i < 2 * Count; ++i) {
      blocks[i / 2].setRow(i % 2, *reinterpret_cast<const float4*>(
                                      first + i % 2 * 2 * view.rowStride + i / 2 * kBlock));
    }
  } else if (whole && view.dtype == Dtype::Float32 && view.rowStride == 1) {
#pragma unroll
    for (int i = 0; i < 4 * Count; ++i) {
      const float* const line = first + (i / 4 * kBlock + i % 4) * view.columnStride;
      blocks[i / 4].at(0, i % 4) = line[0];
      blocks[i / 4].at(1, i % 4) = line[2];
    }
  } else {
#pragma unroll
    for (int i = 0; i < 2 * Count; ++i) {
      const int64_t own = row + fragmentRow(i % 2);
      blocks[i / 2].setRow(i % 2, view.four(own, column + i / 2 * kBlock + fragmentColumn(),
                                            own < rows ? columns : 0));
    }
  }
}

// Blocks of an operand on their way: other work can go between fetch and finish.
template <int Count>
struct FetchedBlocks {
  Fragment values[Count], gates[Count];

  __device__ void fetch(const GatedView& view, int64_t row, int64_t rows, int column, int columns) {
    loadBlocks(values, view.values, row, rows, column, columns);
    if (view.gate.data) loadBlocks(gates, view.gate, row, rows, column, columns);
  }

  // Applies the gate to the values.
  __device__ void finish(const GatedView& view) {
    const auto apply = [&](Activation activation) {
#pragma unroll
      for (int i = 0; i < 8 * Count; ++i) {
        values[i / 8].v[i % 8] *= activate(gates[i / 8].v[i % 8], activation);
      }
    };
    if (!view.gate.data) return;
    if (view.activation == Activation::Silu) {
      apply(Activation::Silu);
    } else {
      apply(Activation::Gelu);
    }
  }
};

}  // namespace batchlin::cuda
