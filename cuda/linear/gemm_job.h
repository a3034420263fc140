// The tensor-core route of linear: x narrowed once, the product, and the sum of its parts. Hopper's
// product sums its own parts, and both it and cuBLASLt may read float16 x where it lies.
#pragma once

#include <cstddef>

#include "cuda/linear/routes.h"

namespace batchlin::cuda {

// A stage of the portable product is one slab's width of `tokens` rows of x, as [step][16 tokens]
// StoredParts. A last step holds the sums of the groups.
constexpr int kStageSteps = kSlab / kBlock + 1;
__host__ __device__ constexpr int stageBytes(int tokens) {
  return kStageSteps * tokens / kBlock * kPartBytes;
}

struct GemmJob {
  int tokens;  // To a thread block.
  int64_t tokenTiles;
  int splits;
  std::byte* x;     // [token tile][slab] stages, or plain rows; null if x is not narrowed.
  float* unscales;  // For each token of that.
  // [split][tokenTiles * tokens][pitch], though Hopper's kernel has an order of its own. Null if
  // there is one sum of each output.
  float* parts;
  unsigned* counters;  // Context::counters.
  int64_t pitch;
  const float* rowUnscales;  // Of promoted weights, or null.
  Routing routing;

  // Of a tile: where its rows in use end.
  __device__ int64_t rowsEnd(int64_t tile, int64_t m) const {
    return routing.sizes ? tile * tokens + routing.sizes[tile] : m;
  }
};

// Whether x is float16 rows that do not overlap, each on 16 bytes.
bool isNarrow(const LinearParams& params);
void narrowActivations(const Context& context, const LinearParams& params, const GemmJob& job);
void multiplyStagesPortably(const Context& context, const LinearParams& params, const GemmJob& job);
void multiplyRowsOnHopper(const Context& context, const LinearParams& params, const GemmJob& job);
void sumParts(const Context& context, const LinearParams& params, const GemmJob& job);

}  // namespace batchlin::cuda
