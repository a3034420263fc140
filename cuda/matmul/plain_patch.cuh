// A thread's sixteen sums in a tile of the plain kernel.
//
// add() joins the product of two panels to a partial sum, and settle() moves that to the total.
#pragma once

#include "cuda/matmul/member.cuh"
#include "cuda/product/fp64_mma.cuh"

namespace batchlin::cuda {

constexpr int kPanelRows = 64;
constexpr int kPanelDepth = 32;
constexpr int kPatchSums = 16;
constexpr int kPatches = kPanelRows * kPanelRows / kPatchSums;

// The padding keeps both patches' loads free of bank conflicts.
template <class T>
using Panel = T[kPanelDepth][kPanelRows + 4];

template <class T>
struct PatchSums {
  T parts[kPatchSums] = {};
  T totals[kPatchSums] = {};

  __device__ void settle() {
#pragma unroll
    for (int i = 0; i < kPatchSums; ++i) {
      totals[i] += parts[i];
      parts[i] = 0;
    }
  }
};

// Four rows by four columns.
template <class T>
struct PlainPatch : PatchSums<T> {
  using PatchSums<T>::parts;
  using PatchSums<T>::totals;
  const int row = threadIdx.x / (kPanelRows / 4) * 4, column = threadIdx.x % (kPanelRows / 4) * 4;

  __device__ void add(const Panel<T>& left, const Panel<T>& right) {
#pragma unroll
    for (int k = 0; k < kPanelDepth; ++k) {
#pragma unroll
      for (int i = 0; i < kPatchSums; ++i) {
        parts[i] = fma(left[k][row + i / 4], right[k][column + i % 4], parts[i]);
      }
    }
  }

  __device__ void store(const Epilogue& epilogue, int64_t top, int64_t start) const {
#pragma unroll
    for (int i = 0; i < kPatchSums; i += 4) {
      if constexpr (sizeof(T) == 4) {
        epilogue.storeFour(top + row + i / 4, start + column,
                           make_float4(totals[i], totals[i + 1], totals[i + 2], totals[i + 3]));
      } else {
#pragma unroll
        for (int j = 0; j < 4; ++j)
          epilogue.store(top + row + i / 4, start + column + j, totals[i + j]);
      }
    }
  }
};

// float64 on tensor cores, which round as IEEE does.
//
// A warp has 32 rows by 16 columns, as 2 x 2 products of 16 x 8. Of each, lane 4g + t holds
// columns 2t and 2t + 1 of rows g and g + 8.
struct TensorPatch : PatchSums<double> {
  const int g = laneId() / 4, t = laneId() % 4;
  const int row = warpId() / 4 * 32, column = warpId() % 4 * 16;

  __device__ void add(const Panel<double>& left, const Panel<double>& right) {
#pragma unroll
    for (int k = 0; k < kPanelDepth; k += 4) {
      const double* const a = left[k + t] + row + g;
      const double* const b = right[k + t] + column + g;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        addFourTerms(parts + 4 * i, a[i / 2 * 16], a[i / 2 * 16 + 8], b[i % 2 * 8]);
      }
    }
  }

  __device__ void store(const Epilogue& epilogue, int64_t top, int64_t start) const {
#pragma unroll
    for (int i = 0; i < kPatchSums; ++i) {
      epilogue.store(top + row + i / 8 * 16 + i / 2 % 2 * 8 + g,
                     start + column + i / 4 % 2 * 8 + 2 * t + i % 2, totals[i]);
    }
  }
};

}  // namespace batchlin::cuda
