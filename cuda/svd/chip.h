// How a block's shared memory is divided among small matrices.
#pragma once

#include <algorithm>
#include <bit>

#include "cuda/common/divisor.h"
#include "cuda/common/geometry.h"
#include "cuda/runtime/plan_check.h"
#include "native/core/svd_plan.h"

namespace batchlin::cuda::singular {

constexpr int kMostChipThreads = 256;

// An odd pitch keeps walks along rows and along columns free of bank conflicts.
__host__ __device__ constexpr int pitchOf(int columns) { return columns | 1; }

// Hands out the places, in elements, of one matrix's arrays. lib/plan/svd-chip.ts counts the same.
class ChipSpace {
 public:
  int take(int64_t elements) {
    requirePlan(elements <= kMostElements - used_, "the matrix does not fit on chip");
    used_ += static_cast<int>(elements);
    return used_ - static_cast<int>(elements);
  }

  int takeSheet(int64_t rows, int64_t columns) {
    requirePlan(rows <= kMostElements && columns <= kMostElements,
                "the matrix does not fit on chip");
    return take(rows * pitchOf(static_cast<int>(columns)));
  }

  // From one matrix to the next, so that the lanes of a warp fall on different banks.
  template <class T>
  int stride(const ChipPlan& plan) const {
    requirePlan(std::has_single_bit(static_cast<unsigned>(plan.members)) &&
                    plan.threads() % 32 == 0 && plan.threads() <= kMostChipThreads,
                "a block must be a few whole warps");
    const int unit = std::max(1, static_cast<int>(128 / sizeof(T)) / plan.members);
    return (ceilDiv(used_, unit) | 1) * unit;
  }

 private:
  static constexpr int kMostElements = 1 << 16;

  int used_ = 0;
};

// Splits a place in a run of dense matrices into the matrix, the row and the column.
struct Grid {
  struct Place {
    int member, row, column;
  };

  Divisor elements, columns;

  Grid() = default;
  Grid(int64_t rowCount, int64_t columnCount)
      : elements(std::max<int64_t>(rowCount * columnCount, 1)),
        columns(std::max<int64_t>(columnCount, 1)) {}

  __host__ __device__ Place operator()(int index) const {
    const auto [member, rest] = elements.divide(index);
    const auto [row, column] = columns.divide(rest);
    return {member, row, column};
  }
};

}  // namespace batchlin::cuda::singular
