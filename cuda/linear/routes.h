// The launchers behind the routes of linear, and where they find the weights.
#pragma once

#include "cuda/common/geometry.h"
#include "cuda/linear/linear.h"

namespace batchlin::cuda {

// Packed weights are slabs of 16 rows by this many columns, [strip][slab], padded with zeros.
constexpr int kSlab = 256;

__host__ __device__ inline int slabsOf(const WeightsShape& shape) {
  return static_cast<int>(ceilDiv(shape.k, kSlab));
}

// The promoted copy lies after the slabs: each row in FP16 over a power of two, padded to whole
// tiles.
struct Promoted {
  size_t valuesAt, scalesAt, end;  // Bytes from the start of the slabs.
  int64_t rows, pitch;
};

Promoted promotedOf(const WeightsShape& shape);

// For a mixture of experts: each tile of rows has weights of its own. A tile is one row, or on the
// tensor-core route plan.tokens of them. The result's unused rows are left as they are.
struct Routing {
  const int32_t* experts = nullptr;  // [tile], or null if all rows share the weights.
  int count = 0;                     // A tile with any other expert is unused.
  size_t stride = 0;                 // Bytes from one expert's weights to the next.
  const int32_t* sizes = nullptr;    // [tile]: its rows in use, for tiles of several.
  const int32_t* sources = nullptr;  // [row]: its row of x. Without it, that is row / share.
  int share = 1;

  // Kernels before this one write the tables, so these come after awaitEarlierKernels().
  __device__ bool uses(int64_t tile) const {
    return !experts || static_cast<unsigned>(experts[tile]) < static_cast<unsigned>(count);
  }
  __device__ size_t offsetOf(int64_t tile) const { return experts ? experts[tile] * stride : 0; }
  __device__ int64_t sourceOf(int64_t row) const {
    return sources ? sources[row] : share == 1 ? row : row / share;
  }
};

// Each row of the result is the sum of `count` successive rows' products, each times its weight and
// its expert's scale. An unused row makes that NaN, and sets `fault`.
struct Mixing {
  int count = 1;
  const float* weights = nullptr;  // [row]
  const float* scales = nullptr;   // [expert], or null.
  int32_t* fault = nullptr;
};

void multiplyQuantised(const Context& context, const LinearParams& params, const Routing& routing);

void multiplyNaively(const Context& context, const LinearParams& params, const Routing& routing);
// The gemv route: with tiles of one row, or for several rows that share their weights.
void multiplySingly(const Context& context, const LinearParams& params, const Routing& routing,
                    const Mixing& mixing = {});
void multiplyByGemv(const Context& context, const LinearParams& params);
void multiplyByGemm(const Context& context, const LinearParams& params, const Routing& routing);

}  // namespace batchlin::cuda
