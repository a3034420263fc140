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

void multiplyNaively(const Context& context, const LinearParams& params);
void multiplyByGemv(const Context& context, const LinearParams& params);
void multiplyByGemm(const Context& context, const LinearParams& params);

}  // namespace batchlin::cuda
