// The tensor-core route of linear: x is narrowed once, then multiplied.
#pragma once

#include <cstddef>

#include "cuda/linear/routes.h"

namespace batchlin::cuda {

// A stage is one slab's width of `tokens` rows of x, as [step][16 tokens] StoredParts. A last step
// holds the sums of the groups.
constexpr int kStageSteps = kSlab / kBlock + 1;
__host__ __device__ constexpr int stageBytes(int tokens) {
  return kStageSteps * tokens / kBlock * kPartBytes;
}

struct GemmJob {
  int tokens;  // To a thread block.
  int64_t tokenTiles;
  int splits;
  std::byte* x;     // [token tile][slab] stages; or for cuBLASLt, plain rows.
  float* unscales;  // For each token.
  // With several splits: [strip][token tile][split] sums as a warp holds them, and for each
  // [strip][token tile] how many have come.
  float* parts;
  int* arrivals;
  int64_t arrivalCount;
};

// Also zeroes the arrivals.
void narrowActivations(const Context& context, const LinearParams& params, const GemmJob& job);
void multiplyStages(const Context& context, const LinearParams& params, const GemmJob& job);

// Ends a product that cuBLASLt made: [token][pitch], still scaled both ways.
void finishPromoted(const Context& context, const LinearParams& params, const GemmJob& job,
                    const float* product, int64_t pitch, const float* rowUnscales);

}  // namespace batchlin::cuda
